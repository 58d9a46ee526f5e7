"""The settings that say what a table leaves open."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from .settings import Scalar, Settings, StageSettings, as_text

MOST_DOMAIN_VALUES = 10_000


def _as_domain(value: Any) -> Any:
    """Every spelling of a domain, as `seen` or as a list of texts."""
    if isinstance(value, str) and (ends := re.fullmatch(r"(-?\d+)\.\.(-?\d+)", value.strip())):
        value = {"min": int(ends[1]), "max": int(ends[2])}
    if isinstance(value, dict) and value.keys() == {"min", "max"}:
        if not all(type(end) is int for end in value.values()):
            raise ValueError("`min` and `max` must be integers; for decimals, add `scale`")
        value = range(value["min"], value["max"] + 1)[: MOST_DOMAIN_VALUES + 1]
    if value is None or value == "seen":
        return value
    if not isinstance(value, list | range) or not all(isinstance(item, Scalar) for item in value):
        raise ValueError("give a list of values, a range such as `{min: 17, max: 90}`, or `seen`")
    if not 0 < len(value) <= MOST_DOMAIN_VALUES:
        raise ValueError(
            f"a domain needs from 1 to {MOST_DOMAIN_VALUES:,} values; "
            "list one value on each side of every threshold that the rules use"
        )
    return list(dict.fromkeys(as_text(item) for item in value))


class BlankSettings(Settings):
    """Of one column."""

    domain: Annotated[list[str] | Literal["seen"] | None, BeforeValidator(_as_domain)] = None

    @property
    def expects_numbers(self) -> bool:
        """Whether the column holds numbers even if every cell is blank."""
        return isinstance(self.domain, list) and all(
            re.fullmatch("0|-?[1-9][0-9]*", value) for value in self.domain
        )


class RowSettings(StageSettings):
    """Of a whole table."""
