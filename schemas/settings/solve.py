"""Defines the settings of the `solve` stage: its rules, tables, semantics and limits."""

import re
from datetime import date
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from ..traces.workspace import WorkspaceCapacities
from .outputs import BoundSettings, OutputSettings
from .sizes import ByteCount
from .stage import (
    PREDICATE_FORM,
    FilePath,
    Name,
    Scalar,
    Settings,
    StageSettings,
    TableName,
    Text,
    as_list,
    as_sql_value,
)

SEMANTICS = ("g94", "k15", "s16", "faeel")
DECISIVE_BLANKS = "decisive_blanks"


def _world_view_limit(value: Any) -> Any:
    if isinstance(value, str) and value.isdecimal():
        value = int(value)
    if value not in ("unique", "all") and not (type(value) is int and value > 0):
        raise ValueError("use `unique`, `all` or a positive number")
    return value


def _semantics(name: Any) -> str | None:
    if name is not None and name not in (*SEMANTICS, "g91"):
        raise ValueError(f"`{name}` is none of the semantics g94, k15, s16 and faeel")
    return "g94" if name == "g91" else name


def _constant_text(value: Any) -> Any:
    """Spells a number or a date from Python as a rule would."""
    if isinstance(value, Fraction):
        return f"{value.numerator}.0/{value.denominator}"
    if isinstance(value, Decimal):
        return f"{value:f}"
    return str(value) if isinstance(value, float | date) else value


def _parameter(value: Any) -> Any:
    return _constant_text(value) if isinstance(value, float | Decimal | date) else value


def _constant_value(text: str) -> Scalar | Decimal:
    """A constant is text, since rules parse it. To SQL it is the value that it spells."""
    if re.fullmatch(r"-?(0|[1-9]\d{0,37})", text):
        return int(text)
    if quoted := re.fullmatch(r"""(["'])(.*)\1""", text):
        return quoted[2]
    return text == "true" if text in ("true", "false") else as_sql_value(text)


def _name_in_program(name: str, info: ValidationInfo) -> str:
    """SQL ignores case, and so takes more names than rules do."""
    program = info.data.get("program")
    if not program or any(path.suffix.lower() != ".sql" for path in program):
        return PREDICATE_FORM.func(name)  # pyright: ignore[reportCallIssue]
    if not re.fullmatch(r"[^\W\d]\w*", name):
        raise ValueError("give a name of letters, digits and `_` that starts with a letter")
    return name


def _distinct_in_case(tables: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
    has_sql = any(path.suffix.lower() == ".sql" for path in info.data.get("program", ()))
    first: dict[str, str] = {}
    for name in tables if has_sql else ():
        if first.setdefault(name.lower(), name) != name:
            raise ValueError(f"SQL cannot tell `{name}` from `{first[name.lower()]}`; rename one")
    return tables


NameInProgram = Annotated[str, AfterValidator(_name_in_program)]


class SolveOptions(Settings):
    """What the engine is asked for. A stage adds where its rules and tables come from."""

    constants: dict[NameInProgram, Annotated[Text, BeforeValidator(_constant_text)]] = {}
    outputs: dict[str, OutputSettings] = {}
    bounds: dict[Name, BoundSettings] = {}
    decisive_blanks: bool = False
    """Whether to add a table of that name: the blanks on which a shown answer depends."""
    evidence: bool = False
    """Whether the rules are meant to rule out fillings of the blanks. If not, that is refused."""
    semantics: Annotated[str | None, BeforeValidator(_semantics)] = None
    """By default, what the rules ask for."""
    world_views: Annotated[int | Literal["unique", "all"], BeforeValidator(_world_view_limit)] = (
        "unique"
    )
    engine: Literal["auto", "rows", "kernel", "search"] = "auto"
    threads: Annotated[int, Field(gt=0, le=4096)] | None = None
    time_limit: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    memory_limit: ByteCount | None = None
    """By default, most of what is free."""
    workspace: WorkspaceCapacities = Field(default_factory=WorkspaceCapacities)
    _weighed_keys: int | None = None

    @property
    def weighed_keys(self) -> int | None:
        """Set if the caller will bound the shown atoms itself, with weights of any sign.

        The weight comes after so many arguments, and is never listed just because it is shown.
        """
        return self._weighed_keys

    def for_weighing(self, keys: int, time_limit: float | None) -> "SolveOptions":
        plain = {"outputs": {}, "bounds": {}, "decisive_blanks": False, "world_views": "unique"}
        options = self.model_copy(update=plain | {"time_limit": time_limit})
        options._weighed_keys = keys
        return options

    @property
    def wanted_views(self) -> int | None:
        """How many must be looked for; None for all."""
        limit = self.world_views
        return limit if isinstance(limit, int) else {"unique": 2, "all": None}[limit]


class _SolveInputs(StageSettings):
    program: Annotated[list[FilePath], BeforeValidator(as_list), Field(min_length=1)]
    facts: Annotated[dict[NameInProgram, TableName], AfterValidator(_distinct_in_case)] = {}


class SolveSettings(SolveOptions, _SolveInputs):
    verify: bool = False
    """Whether every run checks the answer again with clingo and z3, before it publishes."""
    params: dict[str, Annotated[Scalar, BeforeValidator(_parameter)]] = {}
    """What `${name}` stands for in the `.sql` files. A pipeline adds its own that they name."""
    plain_sql: bool = True
    """Whether to count the rows of each view that plain SQL would have got wrong."""
    why: bool = False
    """Whether every result gets `why` and `ask`, and the `no` rows of the table it is about."""

    @property
    def has_sheets(self) -> bool:
        return self.why or any(output.is_sheet for output in self.outputs.values())

    @property
    def parameter_values(self) -> dict[str, Scalar | Decimal]:
        """All that a `.sql` file can name: the `params`, and the `constants` too."""
        values = {name: as_sql_value(value) for name, value in self.params.items()}
        return values | {name: _constant_value(text) for name, text in self.constants.items()}
