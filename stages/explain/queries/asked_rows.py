"""Reads a question about a view's row, as in `invited(7)`, and writes it as a query."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from ....schemas.errors import InputError, suggest
from ...engine.core.numbers import PLACES
from ...engine.language.source import Source
from ...engine.language.values import Atom
from ...queries.lowering.rows import filler
from ...queries.results import PublishedView
from ...queries.spelling import value_text
from ...store.stored_files import StoredFile
from ...tables.cells import pc

QUESTION = Path("<question>.sql")

_QUOTED = r"""'(?:[^']|'')*'|"(?:[^"\\]|\\.|"")*\""""
_ARGUMENT = re.compile(
    rf"""\s*(?:(?P<column>{_QUOTED}|[^,='"]+?)\s*=\s*)?"""
    rf"""(?:(?:date|timestamp)\s+(?='))?(?P<value>{_QUOTED}|[^,'"\s][^,]*?)\s*(?:,|\Z)""",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)")


class AskedRow(NamedTuple):
    """A question about a view's rows: is there one with these cells, or one that passes this?"""

    view: str
    table: StoredFile
    cells: dict[str, pa.Scalar | Decimal | None]
    """By the published columns' names. None asks for a null."""
    condition: str = ""

    @property
    def _columns(self) -> list[str]:
        return self.table.headers()[:-2]

    def __str__(self) -> str:
        if self.condition:
            return f"{self.view} where {self.condition}"
        is_whole = len(self.cells) == len(self._columns)
        texts = [
            f"{name} = " * (not is_whole) + _literal(self.cells[name])
            for name in self._columns
            if name in self.cells
        ]
        return f"{self.view}({', '.join(texts)})" if texts else self.view

    def as_query(self) -> Source:
        """Its view has the columns that are asked to be null, since `is null` means otherwise."""
        nulls = [_name(column) for column, cell in self.cells.items() if cell is None]
        tests = [_equality(name, cell) for name, cell in self.cells.items() if cell is not None]
        columns = ", ".join(map(_name, self._columns))
        view = _name(self.view)
        text = (
            f"select {', '.join(nulls) or 0} from {view} as {view}({columns})"
            f" where (\n{self.condition or ' and '.join(tests) or 'true'}\n)"
        )
        return Source.parse(QUESTION, text.encode())

    def goal(self, question: PublishedView) -> tuple[Atom, list[str]]:
        """Returns the atom that answers it, and notes for the user."""
        assert question.signature
        if None not in self.cells.values():
            return (question.signature.name, 0), []
        arguments, notes = [], []
        for field, slot in zip(question.fields, question.slots, strict=True):
            if slot.flag is None:
                raise InputError(
                    f"`{field.name}` of `{self.view}` is never null, so no outcome has {self}. "
                    "Write `_` for any value."
                )
            arguments += [1, filler(field.type.kind).value]
            if slot.may_be_untold:
                notes.append(f"`{field.name}` is also shown as null where it rests on a blank.")
        return (question.signature.name, *arguments), notes

    def stored_status(self, world_view: int) -> str | None:
        """Returns None unless it asks about just one row that the table could have."""
        given = [name for name, cell in self.cells.items() if cell is not None]
        if len(self.cells) < len(self._columns) or any(map(_is_rounded, self.cells.values())):
            return None
        # A null may stand for the value that is asked about.
        if any(cells.null_count for rows in self.table.pieces(given) for cells in rows.columns):
            return None
        test = (pc.field("world_view") == world_view) & (pc.field("status") != "no")
        for name, cell in self.cells.items():
            test &= pc.field(name).is_null() if cell is None else pc.field(name) == cell
        try:
            found = [s for rows in self.table.pieces() for s in rows.filter(test)["status"]]
        except pa.ArrowException:  # no one type holds both the column and the number
            return None
        return found[0].as_py() if found else "false"


def view_named(text: str, views: Sequence[str]) -> tuple[str, str] | None:
    """Returns the view that a question starts with, and the rest of the question."""
    for view in sorted(views, key=len, reverse=True):
        names = "|".join(map(re.escape, (view, _name(view))))
        if found := re.fullmatch(
            rf"(?is)\s*(?:{names})(\s*\(.*|\s+where\b.*|)", text.rstrip(" .;")
        ):
            return view, found[1].strip()
    return None


def read_question(view: str, rest: str, table: StoredFile) -> AskedRow:
    if rest[:5].lower() == "where":
        if any(word[0] == ";" for word in re.findall(rf"{_QUOTED}|;", rest)):
            raise InputError("A question has one condition, and so no `;`.")
        if not rest[5:]:
            raise InputError(f'Write a condition after WHERE: "{view} where …".')
        return AskedRow(view, table, {}, rest[5:].strip())
    schema, arguments = table.schema(), list(_arguments(view, rest))
    columns = schema.names[:-2]
    if any(name is None for name, _ in arguments) and len(arguments) != len(columns):
        raise InputError(
            f"`{view}` has the columns ({', '.join(columns)}). Give a value for each, with `_` for "
            f'any, or name some: "{view}({columns[0]} = …)".'
        )
    by_name, cells = {name.lower(): name for name in columns}, {}
    for at, (name, text) in enumerate(arguments):
        column = columns[at] if name is None else by_name.get(_unquoted(name).lower())
        if column is None:
            hint = suggest(str(name), columns, "columns")
            raise InputError(f"`{view}` has no column `{name}`. {hint}")
        if column in cells:
            raise InputError(f"The question gives `{column}` twice.")
        if text != "_":
            cells[column] = _cell(text, schema.field(column), view)
    return AskedRow(view, table, cells)


def _arguments(view: str, rest: str) -> Iterator[tuple[str | None, str]]:
    inside, at = rest[1:-1].strip(), 0
    while at < len(inside) or (rest and not rest.endswith(")")):
        if not rest.endswith(")") or not (found := _ARGUMENT.match(inside, at)):
            raise InputError(
                f"`{view}{rest}` is not a row. Write its values in brackets, with text in single "
                f"""quotes and the whole in double quotes for the shell: "{view}(7, 'Ann')"."""
            )
        at = found.end()
        yield found["column"], found["value"]


def _unquoted(text: str) -> str:
    if not re.fullmatch(_QUOTED, text):
        return text
    inside = text[1:-1].replace(text[0] * 2, text[0])
    return inside if text[0] == "'" else re.sub(r'\\(["\\])', r"\1", inside)


def _cell(text: str, column: pa.Field, view: str) -> pa.Scalar | Decimal | None:
    """The column's type says how to read it, so the quotes around text may be left out."""
    if text.lower() == "null":
        return None
    kind, text = column.type, _unquoted(text)
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    if is_number and _NUMBER.fullmatch(text):
        return Decimal(text)
    try:
        if not is_number:
            return pa.scalar(text).cast(kind)
    except pa.ArrowException:
        pass
    held = "numbers" if is_number else f"values of type {kind}"
    raise InputError(f"`{column.name}` of `{view}` holds {held}, and `{text}` is not one.")


def _literal(cell: pa.Scalar | Decimal | None) -> str:
    return value_text(cell if cell is None or isinstance(cell, Decimal) else cell.as_py())


def _is_rounded(cell: pa.Scalar | Decimal | None) -> bool:
    """Whether it may be a number with no last place, as a result shows it."""
    return isinstance(cell, Decimal) and -int(cell.as_tuple().exponent) >= PLACES - 2


def _equality(column: str, cell: pa.Scalar | Decimal) -> str:
    if _is_rounded(cell):
        return f"abs({_name(column)} - {_literal(cell)}) < 0.{'1':0>{PLACES}}"
    return f"{_name(column)} = {_literal(cell)}"


def _name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
