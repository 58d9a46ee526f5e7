"""Stops pyarrow from importing pandas, which it does where it can, nearly doubling a small run."""


class _Gate:
    """Refuses pandas while closed. The command line puts it among Python's import finders."""

    is_closed = False

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if self.is_closed and name == "pandas":
            raise ModuleNotFoundError("this command has no use for pandas", name=name)


pandas_gate = _Gate()
