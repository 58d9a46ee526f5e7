"""Says what each argument of a derived predicate holds, for whoever reads it as a table."""

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ...tables.stored import AnyTable
from ..core.names import MISSING, Constant, Signature, atom_text, quoted, variables
from ..core.numbers import Kind
from ..language.printer import term_text
from ..language.rules import Rules
from ..language.source import Source
from .analysis import feeds_for
from .columns import Column
from .summary import summarise
from .surveys import seen_by
from .term_types import MOMENTS, Types
from .value_flow import Missing, Origin, Unknown, columns_among, trace_values

_MOST_TEXTS = 10_000


class Held(NamedTuple):
    """One argument, as a column of a result table has it."""

    kind: Kind | None
    """None if the rules put nothing there that tells."""
    is_boolean: bool = False
    spelt: Sequence[str] = ()
    """In a column of text, the values that are no strings, such as the constant `low`."""
    has_others: bool = True
    """Whether it can hold anything besides those."""
    obstacle: str | None = None
    """What it holds that cannot be turned into text ahead of time."""
    texts: tuple[str, ...] | None = None
    """All that a column of text can hold, if that is known and not very much."""


class HeldValues:
    """Follows values through the rules once, when the first argument is asked about."""

    def __init__(
        self,
        sources: Sequence[Source],
        tables: Mapping[str, AnyTable],
        constants: Mapping[str, str],
    ) -> None:
        self._sources, self._tables, self._constants = sources, tables, constants

    @functools.cached_property
    def _flow(self) -> tuple[dict[tuple[Signature, int], list[tuple[bool, Origin]]], Types]:
        """Returns each argument's origins, each with whether it lies inside a compound term."""
        sources, tables = self._sources, self._tables
        rules = Rules(sources, self._constants, "faeel", over_tables=bool(tables), check=False)
        summaries = summarise(rules)
        read = {literal.atom.signature for own in summaries for literal in own.literals}
        feeds = [f for f in feeds_for(sources, seen_by(sources, tables)) if f.signature in read]
        flow, found = trace_values(summaries, feeds), {}
        for signature, values in flow.atoms.items():
            for place, origins in values.items():
                (name, position), *deeper = place.path or [(None, 0)]
                is_inside = bool(deeper) or name != signature
                for at in [position] if name == signature else range(signature.arity):
                    found.setdefault((signature, at), []).extend((is_inside, o) for o in origins)
        return found, Types(flow)

    def of(self, signature: Signature) -> list[Held]:
        return [self._held(signature, at) for at in range(signature.arity)]

    def _held(self, signature: Signature, at: int) -> Held:
        arguments, types = self._flow
        if any(is_inside for is_inside, _ in arguments.get((signature, at), ())):
            return Held("text", obstacle="compound terms")
        origins = {origin for _, origin in arguments.get((signature, at), ())}
        origins = {MISSING if isinstance(origin, Missing) else origin for origin in origins}
        sorts, is_fractional = types.sorts(origins), any(map(types.is_fractional, origins))
        if sorts == {"number"}:
            return Held("decimal" if is_fractional else "integer")
        if sorts <= MOMENTS and sorts and not (sorts == {"spelt"} and columns_among(origins)):
            return Held("timestamp" if is_fractional else "date")
        spelt, has_others = [], False
        for origin in origins:
            column = origin.column if isinstance(origin, Unknown) else origin
            if isinstance(origin, Constant) and (origin.bare or isinstance(origin.value, int)):
                spelt.append(term_text(origin))
            elif isinstance(column, Column) and column.bare:
                if isinstance(origin, Unknown) and column.is_open:
                    return Held("text", obstacle="blanks of `type: symbol` that have no domain")
                spelt += (text for some in column.text_stretches() for text in some.to_pylist())
            elif types.sorts([origin]) <= {"text", "spelt"}:
                has_others = True
            else:
                return Held("text", obstacle="both text and numbers or dates")
        columns = columns_among(origins)
        is_boolean = (
            len(columns) > 0
            and all(isinstance(own, Column | Unknown) for own in origins)
            and all(column.is_boolean for column in columns)
        )
        listed = sorted(set(filter(None, spelt)))
        return Held(
            "text" if origins else None,
            is_boolean,
            listed,
            has_others or not listed,
            None,
            _texts_among(origins),
        )


def _texts_among(origins: Collection[Origin]) -> tuple[str, ...] | None:
    texts = {str(origin.value) for origin in origins if isinstance(origin, Constant)}
    if any(isinstance(own, Unknown) and own.column.is_open for own in origins):
        return None
    for column in columns_among(origins):
        if not column.is_text or column.distinct_up_to(_MOST_TEXTS) is None:
            return None
        texts.update(column.texts.drop_null().to_pylist())
    return tuple(sorted(texts)) or None


def rules_as_text(source: str, target: str, held: Sequence[Held], kept: Sequence[int]) -> str:
    """Returns rules that give `target` some arguments of `source`, as a table would have them.

    The names that start with `target` and an underscore must be free.
    """
    names, lines = variables(len(held)), []
    atom = atom_text(source, [name if at in kept else "_" for at, name in enumerate(names)])
    own = [names[at] for at in kept]
    steps = [at for at in kept if held[at].spelt]
    for at in steps:
        step, spelling = target if at == steps[-1] else f"{target}_{at}", f"{target}_text_{at}"
        lines += [f"{spelling}({text}, {quoted(text)})." for text in held[at].spelt]
        head = atom_text(step, ["Text" if name == names[at] else name for name in own])
        lines.append(f"{head} :- {atom}, {spelling}({names[at]}, Text).")
        if held[at].has_others:
            lines.append(f"{atom_text(step, own)} :- {atom}, not {spelling}({names[at]}, _).")
        atom = atom_text(step, own)
    return "\n".join(lines or [f"{atom_text(target, own)} :- {atom}."]) + "\n"
