"""Makes the nodes of an explanation, and puts rules, rows and fillings into words."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..engine.core.formulas import Blank, Formula
from ..engine.core.names import FILLED, HIDDEN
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
    Term,
    Variable,
    variables_in,
)
from ..engine.language.values import UNBOUND, Atom, Binding, evaluate, spell
from .asked_atoms import Question
from .conditions import Condition, blanks_of
from .formula_text import Namer, column_names, condition_words, quantity_text, range_remark
from .ground import Instance, test_of
from .lowering import Projection
from .rows import TableFact, Unknown

Reason = dict[str, Any]
"""As it appears in JSON."""

_OWN_NAME = re.compile(rf"^{HIDDEN}(?:rows\w+|([a-z]+)\d*)")


class Worded(str):
    """The name of a predicate that a query became. Its atoms are said in the query's words."""

    words: Callable[[Atom], str]


def reason(kind: str, text: str, below: Iterable[Reason] = (), **fields: Any) -> Reason:
    return {"kind": kind, "text": text, **fields, "reasons": list(below)}


def literal_reason(text: str, below: Iterable[Reason] = (), remark: str = "") -> Reason:
    return reason("literal", text + remark, below, literal=text)


def more(number: int, what: str) -> list[Reason]:
    return [reason("omitted", f"and {number:,} more {what}", count=number)] if number > 0 else []


def label(atom: Atom | Function, binding: Binding = UNBOUND) -> str:
    """Spells an atom, with `_` for None. xlog's grouping goes through atoms named `match`."""
    name, *terms = (atom.name, *atom.arguments) if isinstance(atom, Function) else atom
    if isinstance(name, Question):
        return label(name.asked)
    if isinstance(atom, tuple) and (test := test_of(atom)):
        return condition_words(Condition(test), column_names(test))
    if isinstance(name, Worded):
        if isinstance(atom, Function):
            terms = [
                evaluate(t, binding) if variables_in(t) <= binding.keys() else None
                for t in atom.arguments
            ]
        return name.words((name, *terms))
    arguments = tuple(Variable("_") if term is None else term for term in terms)
    if isinstance(name, Projection) and isinstance(atom, Function):
        return label(name.pattern, binding)
    if isinstance(name, Projection):
        pairs = zip(name.variables, terms, strict=True)
        known: dict[str, Any] = {variable: value for variable, value in pairs if value is not None}
        return label(name.pattern, known)
    if name == SHOWN:
        return spell(arguments[0], binding)
    return spell(
        (_OWN_NAME.sub(lambda own: own[1] or "match", name.removeprefix(FILLED)), *arguments),
        binding,
    )


def is_of_filled_cells(atom: Atom) -> bool:
    """Whether it stands for a table's predicate where that is asked only about filled cells."""
    name = atom[0]
    while isinstance(name, Projection):
        name = name.pattern.name
    return name.startswith(FILLED)


def part_text(part: Part, binding: Binding) -> str:
    if isinstance(part, Literal):
        atom = label(part.atom, binding)
        return f"{part.opening}{atom}}}" if part.opening else NOTS[part.nots] + atom
    if isinstance(part, Comparison):
        if not part.terms:
            return "#false" if part.negated else "#true"
        if asks_if_defined(part):
            return f"{_sides(part.terms, binding)[0]} is defined"
        first, *rest = _sides(part.terms, binding, assigns=not part.is_exact)
        links = (f" {sign} {term}" for sign, term in zip(part.relations, rest, strict=True))
        return "not " * part.negated + first + "".join(links)
    inside = "; ".join(_element_text(element, part, binding) for element in part.elements)
    if not part.function:
        return inside
    bounds = _sides([term for _, term in part.guards], binding, assigns=not part.is_exact)
    guards = [(sign, bound) for (sign, _), bound in zip(part.guards, bounds, strict=True)]
    left = "".join(f"{bound} {MIRRORED[sign]} " for sign, bound in guards[:-1])
    right = "".join(f" {sign} {bound}" for sign, bound in guards[-1:])
    return f"{NOTS[part.nots]}{left}{'' if part.of_atoms else part.function}{{{inside}}}{right}"


def asks_if_defined(part: Part) -> bool:
    is_equation = isinstance(part, Comparison) and part.is_exact and part.relations == ("=",)
    return is_equation and part.terms[0] == part.terms[1] and not part.negated  # pyright: ignore


def _sides(terms: Sequence[Term], binding: Binding, assigns: bool = False) -> list[str]:
    """Spells terms with formulas for their pending variables, but for one that is assigned."""
    names = sorted(variables_in(*terms) & binding.keys())
    pending: Any = {n: binding[n] for n in names if isinstance(binding[n], Blank | Formula)}
    namer: Namer = column_names(*pending.values())
    inner: Any = {
        n: Variable(quantity_text(value, namer, nested=True)) for n, value in pending.items()
    }
    texts = []
    for term in terms:
        if not isinstance(term, Variable) or term.name not in pending:
            texts.append(spell(term, {**binding, **inner}))
        else:
            texts.append(spell(term) if assigns else quantity_text(pending[term.name], namer))
            assigns = False
    return texts


def ranges_remark(part: Part, binding: Binding) -> str:
    """Says in what range the blanks keep a comparison that this alone settles."""
    if (
        not isinstance(part, Comparison)
        or not part.is_exact
        or part.range
        or len(set(part.terms)) < 2
    ):
        return ""
    sides: Any = [evaluate(term, binding) for term in part.terms]
    pending = [side for side in sides if isinstance(side, Blank | Formula) and blanks_of(side)]
    if len(pending) == 2 and set(blanks_of(pending[0])) & set(blanks_of(pending[1])):
        pending = [Formula("-", tuple(pending))]
    return values_remark(pending)


def values_remark(values: Sequence[Any]) -> str:
    """Says in what ranges some values stay, where they rest on blanks."""
    pending = [v for v in values if isinstance(v, Blank | Formula) and blanks_of(v)]
    said = [text for value in pending if (text := range_remark(value, column_names(*pending)))]
    return f", as {', and '.join(said)}" if said else ""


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
    if rule.place.file.is_query:
        return label(rule.heads[0].atom, binding)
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
    file, row = of.predicate.description.location(of.row)
    return {"table": of.predicate.table.name, "file": file, "row": row}


def row_reason(fact: TableFact, text: str | None = None) -> Reason:
    fields, atom = row_fields(fact), label(fact.atom)
    if fact.predicate.is_cell:
        fields["column"] = fact.predicate.headers[-1]
    remarks = [f", whose `{fields['column']}` is blank"] if fact.is_blank else []
    remarks += [", which may not exist"] if fact.optional else []
    return reason(
        "row", f"{text or atom}, from {place(fields)}{''.join(remarks)}", atom=atom, **fields
    )
