"""Lowers EXISTS, IN and scalar subqueries."""

from collections.abc import Sequence

from ...engine.language.places import Place
from ...engine.language.sql import expressions as e
from ...engine.language.tree import Aggregate, Comparison, Literal, Part, Term, Variable
from ..glossary import INTERNAL, Gloss, GlossKind
from .lowerer import Lowerer
from .rows import ONE, Cell, Link, Parts, Rows, Ways, element, meanings_of, terms_of, variables
from .writer import RuleWriter


def _around(inner: Rows) -> Rows:
    return Rows(inner.outer_keys, inner.outer_body)


def existence(writer: RuleWriter, inner: Rows, place: Place, kind: GlossKind = "step") -> Parts:
    """Returns at most one atom, which holds where a subquery has a row.

    Where only equations tie it to the outer row, its values are gathered first. That makes it
    linear, however many rows on each side have the same value.
    """
    body = inner.body
    if not writer.is_for_one_row and (split := _split(inner)):
        outside, links, inside = split
        gloss = Gloss("step", place, "", (INTERNAL,) * len(links))
        values = [writer.variable() for _ in links]
        held = writer.define(gloss, values, [(tuple(link.terms[1] for link in links), inside)])
        equal = zip(links, values, strict=True)
        tests = (
            (Link if isinstance(given, Variable) else Comparison)((given, value), ("=",), place=at)
            for ((given, _), *_, at), value in equal
        )
        body = (*outside, *held, *tests)
    return writer.atom(_around(inner), [body], place, kind)


def _split(inner: Rows) -> tuple[Parts, list[Comparison], Parts] | None:
    """Returns the parts about the outer row, equations from it to the inner one, and the rest."""

    def is_equation(part: Part) -> bool:
        return (
            isinstance(part, Comparison)
            and part.relations == ("=",)
            and part.terms[0] != Variable("_")
        )

    outer, own = set(terms_of(inner.outer_keys)), set(terms_of(inner.keys))
    ties = [variables([p]) - {Variable("_")} for p in inner.body if not is_equation(p)]
    while more := [tie for tie in ties if tie & outer and tie - outer]:
        outer = outer.union(*more)
    if outer & own or not own:
        return None
    outside, links, inside = list[Part](), list[Comparison](), list[Part]()
    for part in inner.body:
        found = variables([part]) - {Variable("_")}
        if not found & outer or found <= outer:
            (outside if found & outer else inside).append(part)
            continue
        assert isinstance(part, Comparison)
        left, right = sorted(part.terms, key=lambda term: not variables((), [term]) & outer)
        if variables((), [left]) - outer or variables((), [right]) & outer:
            return None
        links.append(part._replace(terms=(left, right)))
    return (tuple(outside), links, tuple(inside)) if links else None


def equation(rows: Rows, left: Cell, right: Cell, place: Place) -> Parts:
    """A value that may be untold keeps its own variable, unless it is matched with a key."""
    terms, keys = (left.term, right.term), terms_of(rows.outer_keys + rows.keys)
    is_link = not (left.told or right.told) or any(term in keys for term in terms)
    is_link &= all(isinstance(cell.term, Variable) and not cell.members for cell in (left, right))
    equal = (Link if is_link else Comparison)(terms, ("=",), place=place)
    return (*left.parts, *right.parts, equal)


def membership(lowerer: Lowerer, test: e.In, rows: Rows, truth: bool) -> Ways:
    """IN is false only if each of the subquery's rows differs in a place where neither is NULL."""
    writer, place = lowerer.writer, test.place
    inner = lowerer.rows(test.relation, rows.inside, True)
    given = [lowerer.value(argument, rows) for argument in test.arguments]
    pairs = list(zip(given, (inner.cells[field] for field in test.relation.fields), strict=True))

    def found(parts: Sequence[Parts], kind: GlossKind = "step") -> Parts:
        return existence(writer, inner.where(sum(parts, ())), place, kind)

    def alike(left: Cell, right: Cell) -> Ways:
        nulls = [writer.neither(inner, [cell.exists], place) for cell in (left, right)]
        return [equation(inner, left, right, place), *nulls]

    match = found([equation(inner, *pair, place) for pair in pairs], "matches")
    if truth:
        return [match]
    if pairs[1:]:
        doubts = [found([writer.either(inner, alike(*pair), place) for pair in pairs])]
    else:
        _, is_null, has_null = alike(*pairs[0])
        doubts = [match, is_null + found([]), found([has_null])]
    return [tuple(part for doubt in doubts for part in writer.neither(rows, [doubt], place))]


def scalar(lowerer: Lowerer, subquery: e.Scalar, rows: Rows) -> Cell:
    inner = lowerer.rows(subquery.relation, rows.inside)
    cell = inner.cells[subquery.relation.fields[0]]
    if not inner.body:
        return cell
    if not is_single(lowerer, inner):
        _require_one_row(lowerer, inner, subquery.place)
    return cell.given(inner.body)


def is_single(lowerer: Lowerer, inner: Rows) -> bool:
    """Whether equations tie each of its keys to a constant, or to a column of the outer row."""
    fixed = set[Term](terms_of(inner.outer_keys))
    atoms = (part.atom for part in inner.body if isinstance(part, Literal) and not part.nots)
    cells = [atom.arguments for atom in atoms if atom.name in lowerer.columns]
    equal = [p.terms for p in inner.body if isinstance(p, Comparison) and p.relations == ("=",)]
    size = -1
    while size < (size := len(fixed)):
        fixed.update(value for *key, value in cells if fixed.issuperset(key))
        for left, right in (*equal, *(pair[::-1] for pair in equal)):
            if fixed.issuperset(variables((), [right])):
                fixed.add(left)
    return fixed.issuperset(terms_of(inner.keys))


def _require_one_row(lowerer: Lowerer, inner: Rows, place: Place) -> None:
    writer, own = lowerer.writer, terms_of(inner.keys)
    gloss = Gloss("step", place, "", meanings_of(inner.keys))
    row = writer.about(_around(inner), gloss, [(own, inner.body)], own)
    several = Aggregate("#count", (element(own, row),), ((">", ONE),))
    lowerer.forbid(
        (*inner.outer_body, several),
        place,
        "this subquery can give several rows, where one value is needed.\n"
        "Narrow its WHERE, or select an aggregate such as `max`.",
    )
