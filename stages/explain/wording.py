"""Makes the nodes of an explanation, and puts rules, rows and fillings into words."""

import contextlib
import re
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from typing import Any

from ..engine.core.names import HIDDEN, OTHER
from ..engine.language.places import NOWHERE
from ..engine.language.tree import (
    MIRRORED,
    NOTS,
    SHOWN,
    Aggregate,
    Comparison,
    Element,
    Function,
    Literal,
    Part,
    Rule,
    Variable,
)
from ..engine.language.values import UNBOUND, Atom, Binding, Value, spell
from .fillings import Filling
from .ground import Instance
from .lowering import Projection
from .meanings import ends_of, joined
from .rows import TableFact, Unknown

Reason = dict[str, Any]
"""As it appears in JSON."""

_MOST_VALUES = 8
_OWN_NAME = re.compile(rf"^{HIDDEN}(?:rows\w+|([a-z]+)\d*)")


def reason(kind: str, text: str, below: Iterable[Reason] = (), **fields: Any) -> Reason:
    return {"kind": kind, "text": text, **fields, "reasons": list(below)}


def literal_reason(text: str, below: Iterable[Reason] = (), remark: str = "") -> Reason:
    return reason("literal", text + remark, below, literal=text)


def more(number: int, what: str) -> list[Reason]:
    return [reason("omitted", f"and {number:,} more {what}", count=number)] if number > 0 else []


def label(atom: Atom | Function, binding: Binding = UNBOUND) -> str:
    """Spells an atom, with `_` for None. xlog's grouping goes through atoms named `match`."""
    name, *terms = (atom.name, *atom.arguments) if isinstance(atom, Function) else atom
    arguments = tuple(Variable("_") if term is None else term for term in terms)
    if isinstance(name, Projection) and isinstance(atom, Function):
        return label(name.pattern, binding)
    if isinstance(name, Projection):
        pairs = zip(name.variables, terms, strict=True)
        known: dict[str, Any] = {variable: value for variable, value in pairs if value is not None}
        return label(name.pattern, known)
    if name == SHOWN:
        return spell(arguments[0], binding)
    return spell((_OWN_NAME.sub(lambda own: own[1] or "match", name), *arguments), binding)


def part_text(part: Part, binding: Binding) -> str:
    if isinstance(part, Literal):
        atom = label(part.atom, binding)
        return f"{part.opening}{atom}}}" if part.opening else NOTS[part.nots] + atom
    if isinstance(part, Comparison):
        if not part.terms:
            return "#false" if part.negated else "#true"
        first, *rest = (spell(term, binding) for term in part.terms)
        links = (f" {sign} {term}" for sign, term in zip(part.relations, rest, strict=True))
        return "not " * part.negated + first + "".join(links)
    inside = "; ".join(_element_text(element, part, binding) for element in part.elements)
    if not part.function:
        return inside
    guards = [(sign, spell(term, binding)) for sign, term in part.guards]
    left = "".join(f"{bound} {MIRRORED[sign]} " for sign, bound in guards[:-1])
    right = "".join(f" {sign} {bound}" for sign, bound in guards[-1:])
    return f"{NOTS[part.nots]}{left}{'' if part.of_atoms else part.function}{{{inside}}}{right}"


def _element_text(element: Element, aggregate: Aggregate, binding: Binding) -> str:
    parts = [part_text(part, binding) for part in element.condition]
    if element.consequence is not None:
        first = part_text(element.consequence, binding)
    elif aggregate.of_atoms:
        first = parts.pop(0)
    else:
        first = ",".join(spell(term, binding) for term in element.terms)
    return f"{first} : {', '.join(parts)}" if parts else first


def instance_text(rule: Rule, binding: Binding) -> str:
    heads = []
    for atom, condition in rule.heads:
        conditions = ", ".join(part_text(part, binding) for part in condition)
        heads.append(label(atom, binding) + f" : {conditions}" * bool(condition))
    head = f"{{{heads[0]}}}" if rule.is_choice else "; ".join(heads)
    body = ", ".join(part_text(part, binding) for part in rule.body)
    return f"{head} :- {body}.".strip() if body or not head else f"{head}."


def rule_fields(rule: Rule, binding: Binding) -> dict[str, Any]:
    at = rule.place
    fields = {"file": str(at.file.path), "line": at.line, "rule": at.text}
    fields = dict.fromkeys(fields) if at is NOWHERE else fields
    return fields | {"instance": instance_text(rule, binding)}


def place(fields: dict[str, Any]) -> str:
    if "row" in fields:
        return f"{fields['file']} row {fields['row']}"
    return f"{fields['file']}:{fields['line']}" if fields["file"] else "classical negation"


def instance_reason(kind: str, instance: Instance, below: Iterable[Reason] = ()) -> Reason:
    assert isinstance(instance.source, Rule)
    fields = rule_fields(instance.source, instance.binding)
    return reason(kind, f"{place(fields)}: {fields['instance']}", below, **fields)


def row_fields(of: TableFact | Unknown) -> dict[str, Any]:
    description = of.predicate.description
    row = description.row_number(of.row)
    return {"table": of.predicate.table.name, "file": description.source, "row": row}


def row_reason(fact: TableFact, text: str | None = None) -> Reason:
    fields, atom = row_fields(fact), label(fact.atom)
    if fact.predicate.is_cell:
        fields["column"] = fact.predicate.headers[-1]
    remarks = [f", whose `{fields['column']}` is blank"] if fact.blank else []
    remarks += [", which may not exist"] if fact.optional else []
    return reason(
        "row", f"{text or atom}, from {place(fields)}{''.join(remarks)}", atom=atom, **fields
    )


def unknown_fields(unknown: Unknown) -> dict[str, Any]:
    key = zip(unknown.predicate.description.key, unknown.key, strict=False)
    plain = {name: value if isinstance(value, int | str) else spell(value) for name, value in key}
    return row_fields(unknown) | {"key": plain, "column": unknown.column}


def unknown_text(unknown: Unknown) -> str:
    row = place(row_fields(unknown))
    return f"`{unknown.column}` of {row}" if unknown.column else row


def values_text(cell: Unknown, values: Sequence[Value]) -> str:
    said = meanings(cell, values)
    others = meanings(cell, cell.values.keys() - values)
    is_date = cell.predicate.description.types.get(cell.column or "") == "date"
    is_long = OTHER in said or len(said) > _MOST_VALUES
    if is_long and 0 < len(others) < _MOST_VALUES and set(others).isdisjoint([*said, OTHER]):
        return f"anything but {_alternatives(others, is_date)}"
    return _alternatives(said, is_date)


def meanings(cell: Unknown, values: Iterable[Value]) -> list[str]:
    """Terms, intervals such as `41..64` or `..17`, and `other`."""
    chosen = set(values)
    if any(cell.values[value] == OTHER for value in chosen):
        chosen -= cell.predicate.unlisted
    return joined(text for value, text in cell.values.items() if value in chosen)


def _alternatives(texts: Sequence[str], is_date: bool) -> str:
    texts = [_in_words(text, is_date) for text in texts]
    if len(texts) > _MOST_VALUES:
        texts = [*texts[: _MOST_VALUES - 1], f"{len(texts) - _MOST_VALUES + 1:,} more"]
    return " or ".join(filter(None, [", ".join(texts[:-1]), texts[-1]]))


def _in_words(meaning: str, is_date: bool) -> str:
    if (ends := ends_of(meaning)) is None:
        return "any other value" if meaning == OTHER else meaning
    low, high = (str(end) if isinstance(end, int) else "" for end in ends)
    upwards, downwards, every = f"at least {low}", f"at most {high}", "any number"
    if is_date:
        with contextlib.suppress(OverflowError):  # a day beyond the calendar stays a number
            low, high = (day and str(date(1970, 1, 1) + timedelta(int(day))) for day in (low, high))
            upwards, downwards, every = f"{low} or later", f"{high} or earlier", "any date"
    if low and high:
        return low if low == high else f"{low} to {high}"
    return upwards if low else downwards if high else every


def filling_text(filling: Filling) -> str:
    phrases = []
    for subject, value in filling.items():
        if not isinstance(subject, Unknown):
            phrases.append(f"{label(subject)} {'holds' if value else 'does not hold'}")
        elif isinstance(value, bool):
            phrases.append(f"{unknown_text(subject)} {'exists' if value else 'does not exist'}")
        else:
            phrases.append(f"{unknown_text(subject)} is {values_text(subject, value)}")
    if len(phrases) > _MOST_VALUES:
        phrases[_MOST_VALUES - 1 :] = [f"{len(phrases) - _MOST_VALUES + 1:,} more conditions hold"]
    return ", and ".join(phrases)


def filling_fields(filling: Filling) -> list[dict[str, Any]]:
    entries = []
    for subject, value in filling.items():
        if not isinstance(subject, Unknown):
            entries.append({"atom": label(subject), "holds": value})
        elif isinstance(value, bool):
            entries.append(unknown_fields(subject) | {"exists": value})
        else:
            entries.append(unknown_fields(subject) | {"values": meanings(subject, value)})
    return entries
