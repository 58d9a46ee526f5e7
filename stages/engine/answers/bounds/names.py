"""Checks that the tables which `outputs` and `bounds` name are ones that the rules show."""

from collections.abc import Collection, Mapping

from .....schemas.errors import InputError, Setting, suggest
from .....schemas.settings.solve import SolveOptions
from ...language.rules import Rules
from ..answer import possible_outputs, table_names


def expected_arities(rules: Rules, over_tables: bool) -> dict[str, int] | None:
    """Of the result tables, where the rules tell before they are ground."""
    if rules.shown_signatures is not None and possible_outputs(rules.sources) is not None:
        signatures = set(rules.shown_signatures)
    elif over_tables and not any(source.has_show for source in rules.sources):
        signatures = set(rules.derived)
    else:
        return None
    return {name: signature.arity for signature, name in table_names(sorted(signatures)).items()}


def check_names(options: SolveOptions, arities: Mapping[str, int]) -> None:
    """`arities` has every result table."""
    for name, output in options.outputs.items():
        _require_table(name, arities, ("outputs", name))
        if output.columns and len(output.columns) != arities[name]:
            raise InputError(
                f"`{name}` has {arities[name]} argument{'s' * (arities[name] != 1)}, and `columns` "
                f"names {len(output.columns)}. Give one name for each.",
                ("outputs", name, "columns"),
            )
    taken = {name.lower() for name in arities}
    for name, bound in options.bounds.items():
        _require_table(bound.table, arities, ("bounds", name, bound.form))
        if name.lower() in taken:
            raise InputError(
                f"The stage has another table `{name}`. Give the bound a name of its own.",
                ("bounds", name),
            )
        taken.add(name.lower())


def _require_table(name: str, tables: Collection[str], setting: Setting) -> None:
    if name not in tables:
        raise InputError(
            f"The rules show no table `{name}`. {suggest(name, tables, 'tables')}\n"
            "A predicate that `#show` leaves out, or that a table feeds, needs a `#show` line.",
            setting,
        )
