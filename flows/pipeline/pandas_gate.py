"""pyarrow loads pandas wherever it is installed, which nearly doubles a small run."""


class _Gate:
    """The command line puts it among the import finders. Only users' code can need pandas."""

    is_closed = False

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if self.is_closed and name == "pandas":
            raise ModuleNotFoundError("this command has no use for pandas", name=name)


pandas_gate = _Gate()
