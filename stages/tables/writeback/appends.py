"""Notes each append in the database itself, in its transaction, so that none is made twice."""

from datetime import UTC, datetime

from ....schemas.errors import InputError
from ...base.publication import Occasion
from ..database import quote_text
from ..database_files import APPENDS_TABLE
from .transaction import Table, Transaction, Types

_COLUMNS: Types = dict.fromkeys(
    ("pipeline", "stage", "table_name", "run_id", "params", "due", "digest", "appended_at"), "text"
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
        notes = self._database.run(
            f"select run_id, digest, params, due from {self._notes} where {self._own} and "
            f"(digest = '{digest}' or params = '{occasion.params}' "
            f"or run_id in ({', '.join(map(quote_text, same))}))"
        )
        # The store may have pruned a run, so the notes themselves say what it was for.
        dues = {run_id: due for run_id, _, params, due in notes if params == occasion.params}
        alike = set(repeats.alike)
        if occasion.due or occasion.is_backfill:
            same |= {run_id for run_id, due in dues.items() if due == occasion.due}
        if occasion.is_backfill:
            alike |= {run_id for run_id, due in dues.items() if not (due and occasion.due)}
        for run_id, appended, *_ in notes:
            if appended == digest and run_id in same | alike:
                return run_id
        for run_id in (run_id for run_id, *_ in notes if run_id in same):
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
        own = self._occasion.run_id, self._occasion.params, self._occasion.due, digest, now
        values = ", ".join([*self._key, *map(quote_text, own)])
        self._database.run(f"insert into {self._notes} ({', '.join(_COLUMNS)}) values ({values})")
        return alike[0][0] if alike else None
