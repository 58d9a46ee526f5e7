"""Notes each append in the database itself, in its transaction, so that none is made twice."""

from datetime import UTC, datetime

from ....schemas.errors import InputError
from ...base.publication import Occasion
from ..database import quote_text
from ..database_files import APPENDS_TABLE
from .transaction import Table, Transaction, Types

_COLUMNS: Types = dict.fromkeys(
    ("pipeline", "stage", "table_name", "run_id", "digest", "appended_at"), "text"
)


class Appends:
    """The earlier appends of one stage to one table."""

    def __init__(self, database: Transaction, table: Table, stage: str, occasion: Occasion) -> None:
        self._database, self._occasion, self._table = database, occasion, table
        self._notes = table._replace(name=APPENDS_TABLE)
        self._key = list(map(quote_text, (occasion.pipeline, stage, database.folded(table.name))))
        self._own = f"(pipeline, stage, table_name) = ({', '.join(self._key)})"
        if database.columns(self._notes) is None:
            database.lock(self._notes)
            if database.columns(self._notes) is None:
                self._create_notes()

    def _create_notes(self) -> None:
        try:
            self._database.create(self._notes, _COLUMNS)
            return
        except self._database.errors as error:
            reason, is_mistake = self._database.explain(error)
            if not is_mistake:
                raise
        raise InputError(
            f"`mode: append` notes what it adds in {self._notes}, which could not be made: "
            f"{reason}. Have it made, with the text columns {', '.join(_COLUMNS)}, and with the "
            "rights to select and insert. Or use `replace_where`.",
            ("mode",),
        )

    def forget(self) -> None:
        """For a table that has been dropped since, and its rows with it."""
        if self._database.run(f"select 1 from {self._notes} where {self._own} limit 1"):
            self._database.run(f"delete from {self._notes} where {self._own}")

    def made_by(self, digest: str) -> str | None:
        """Returns the run that has made this very append already, if one has."""
        occasion, name = self._occasion, self._table.name
        repeats = occasion.repeats()
        same = repeats.same | {occasion.run_id}
        earlier = dict(
            self._database.run(
                f"select run_id, digest from {self._notes} where {self._own} and (digest = "
                f"'{digest}' or run_id in ({', '.join(map(quote_text, same))}))"
            )
        )
        for run_id, appended in earlier.items():
            if appended == digest and run_id in same | repeats.alike:
                return run_id
        for run_id in earlier.keys() & same:
            raise InputError(
                f"This run repeats run {run_id}, which has appended to `{name}` already, but the "
                "rows differ now. To put these in their place, use `replace_where`. To add them "
                "as well, start a new run, without --resume or --from.",
                ("mode",),
            )
        return None

    def note(self, digest: str) -> str | None:
        """Returns an earlier run that appended the same rows."""
        alike = self._database.run(
            f"select run_id from {self._notes} where {self._own} and digest = '{digest}' limit 1"
        )
        now = datetime.now(UTC).isoformat(" ", "seconds")
        values = ", ".join([*self._key, *map(quote_text, (self._occasion.run_id, digest, now))])
        self._database.run(f"insert into {self._notes} ({', '.join(_COLUMNS)}) values ({values})")
        return alike[0][0] if alike else None
