"""Says why an atom of a query's rules holds. Each node of the tree is a true statement.

An atom that is only a step of the translation gets no node: its reasons stand in its place. A
comparison has under it the cells and the values that it reads.
"""

from collections import deque
from collections.abc import Iterable

from ...engine.core.formulas import Blank
from ...engine.core.names import Constant
from ...engine.language.arithmetic import UndefinedError
from ...engine.language.places import Place
from ...engine.language.tree import (
    MIRRORED,
    OPPOSITES,
    Aggregate,
    Comparison,
    Literal,
    Operation,
    Part,
    Rule,
    variables_in,
)
from ...engine.language.values import Atom, Binding, evaluate, signature_of
from ...queries.glossary import Gloss
from ..aggregates import counts
from ..beliefs import Beliefs
from ..conditions import may_be_undefined
from ..ground import GroundAggregate, GroundLiteral, GroundPart, Instance, test_of
from ..lowering import Projection
from ..reasons import MOST_ELEMENTS, MOST_INSTANCES, Reasons, Scope
from ..wording import Reason, asks_if_defined, more, ranges_remark, reason
from .asked_rows import QUESTION
from .statements import Statements, placed, values_text
from .table_reasons import table_reasons

_DEEPEST = 60
_KINDS = {"row": "view_row", "value": "value", "total": "value"}


class Derivations(Reasons):
    """Explains the atoms of queries, and leaves those of `.lp` and `.xlog` files to its base."""

    def __init__(self, beliefs: Beliefs, words: Statements) -> None:
        super().__init__(beliefs)
        self._words = words

    def _gloss(self, atom: Atom) -> Gloss | None:
        return self._words.glossary.get(signature_of(atom))

    def _is_of_a_query(self, atom: Atom) -> bool:
        if isinstance(atom[0], Projection):
            ((rule, _),) = self._demand.index.definitions[signature_of(atom)]
            return rule.place.file.is_query
        return self._gloss(atom) is not None

    def _is_step(self, atom: Atom) -> bool:
        gloss = self._gloss(atom)
        return self._words.is_step(gloss) if gloss else self._is_of_a_query(atom)

    def _is_too_deep(self, atom: Atom, fails: bool) -> bool:
        if not self._is_of_a_query(atom):
            return super()._is_too_deep(atom, fails)
        again = sum(above[0] == atom[0] for above, _ in self._path)
        return len(self._path) >= _DEEPEST or (fails and again >= MOST_INSTANCES)

    def _atom(self, atom: Atom, scope: Scope) -> list[Reason]:
        if signature_of(atom) not in self._words.feeds:
            return super()._atom(atom, scope)
        predicate = self._demand.tables[signature_of(atom)]
        return table_reasons(
            atom, predicate, self._words, lambda own: self._truth(GroundLiteral(own), scope)
        )

    def _repeated(self, atom: Atom, truth: bool | None, where: str) -> list[Reason]:
        if not self._is_of_a_query(atom):
            return super()._repeated(atom, truth, where)
        gloss = self._gloss(atom)
        if not gloss or self._is_step(atom) or (truth and gloss.kind == "row" and not gloss.name):
            return []
        return [reason("reference", self._words.said(atom, truth is not False) + where)]

    def _node(self, atom: Atom, holds: bool, below: Iterable[Reason]) -> list[Reason]:
        below = _distinct(below)
        gloss, is_goal = self._gloss(atom), atom in self._words.asked
        kind = "step" if not gloss or self._is_step(atom) else gloss.kind
        # Beside any other reason, it goes without saying that a certain row exists.
        telling = [node for node in below if "exists" not in node]
        below = telling if telling or kind in ("value", "total") else below
        if not below and (is_goal or (kind == "row" and not holds)):
            rows = "every row" if holds else "no row"
            below = [reason("settled", f"its conditions hold in {rows} of these tables")]
        if not gloss or kind == "step":
            return below
        is_own_part = {"kind": "part", "place": str(gloss.place)}.items()
        below = _distinct(
            n for own in below for n in (own["reasons"] if is_own_part <= own.items() else [own])
        )
        if (
            kind == "total"
            and holds
            and all(node["kind"] == "row" and "value" in node for node in below)
        ):
            below = []
        node = placed(
            _KINDS.get(kind, "condition"), self._words.said(atom, holds), gloss.place, below
        )
        verdict = f"{self._words.quoted(gloss.place)} is "
        return below if len(below) == 1 and below[0]["text"].startswith(verdict) else [node]

    def _derivation(self, atom: Atom, scope: Scope, pending: deque[Atom]) -> list[Reason]:
        if not self._is_of_a_query(atom):
            return super()._derivation(atom, scope, pending)
        if not isinstance(instance := self._support(atom, scope), Instance):
            return self._in_every_case(atom, scope)
        rule, binding, level = instance.source, instance.binding, self._demand.index.level
        assert isinstance(rule, Rule)
        below, read = [], {position for part in rule.body for position in self._read_by(part, rule)}
        for position, part in enumerate(rule.body):
            ground = instance.parts.get(position)
            if isinstance(part, Comparison):
                below += self._comparison(part, rule, binding, scope, True, ground)
            elif (
                isinstance(ground, GroundLiteral)
                and level[signature_of(ground.atom)] == level[signature_of(atom)]
                and ground.atom not in scope.told
            ):  # The steps of a recursion follow each other.
                scope.told.add(ground.atom)
                pending.append(ground.atom)
                below += self._repeated(ground.atom, True, ", as below")
            elif ground and position not in read and not self._goes_with_a_total(part, rule):
                below += self._of_part(part, ground, scope)
        return self._node(atom, True, below)

    def _goes_with_a_total(self, part: Part, rule: Rule) -> bool:
        """Whether it only says that an aggregate of the rule has a member, as that will show."""
        offsets = {other.offset for other in rule.body if isinstance(other, Aggregate)}
        is_step = isinstance(part, Literal) and self._kind_of(part) == "step"
        return is_step and self._words.glossary[part.atom.signature].place.offset in offsets  # pyright: ignore

    def _in_every_case(self, atom: Atom, scope: Scope) -> list[Reason]:
        cases = self._cases(atom, scope)
        if atom in self._words.asked:
            return [cases]
        for case in cases["reasons"] if not self._is_step(atom) else ():
            case["reasons"] = [own for node in case["reasons"] for own in node["reasons"]]
        return self._node(atom, True, [reason("cases", "in every case", cases["reasons"])])

    def _of_part(self, part: Part, ground: GroundPart, scope: Scope) -> list[Reason]:
        """Says why a literal or an aggregate holds, or why it does not."""
        if isinstance(ground, GroundAggregate):
            assert isinstance(part, Aggregate)
            return self._total(part, ground, scope)
        if not ground.modality:
            return self._atom(ground.atom, scope)
        if self.status(ground.atom) != "possible":
            return self._atom(ground.atom, self._whole)
        found = self._filling(ground.atom, True)
        text = found["text"].removeprefix(f"{found.pop('atom')} holds ")
        return [found | {"kind": "case", "text": f"for example, {text}"}]

    def _kind_of(self, part: Part) -> str | None:
        """Says what a plain literal is about: a `cell`, or what its gloss has."""
        if not isinstance(part, Literal) or part.nots or part.modality:
            return None
        if gloss := self._words.glossary.get(part.atom.signature):
            return gloss.kind
        return "cell" if self._words.feeds.get(part.atom.signature, (None, None))[1] else None

    def _read_by(self, part: Part, rule: Rule) -> list[int]:
        """Returns the positions of the cells, values and totals that a comparison reads."""
        if not isinstance(part, Comparison) or not part.place:
            return []

        def given_by(other: Part) -> set[str]:
            if isinstance(other, Aggregate):
                return variables_in(*(term for sign, term in other.guards if sign == "="))
            has_value = self._kind_of(other) in ("cell", "value", "total", "step")
            return variables_in(*other.atom.arguments[-1:]) if has_value else set()  # pyright: ignore

        names = variables_in(*part.terms)
        return [position for position, other in enumerate(rule.body) if given_by(other) & names]

    def _comparison(
        self,
        part: Comparison,
        rule: Rule,
        binding: Binding,
        scope: Scope,
        holds: bool,
        ground: GroundPart | None = None,
    ) -> list[Reason]:
        """Returns nothing for one that the query does not have."""
        if asks_if_defined(part) or not (place := part.place) or part.range:
            return []
        if place in self._words.measures:
            return []
        read = (rule.body[position] for position in self._read_by(part, rule))
        below = [node for other in read for node in self._read(other, binding, scope)]
        if holds and place.file.path == QUESTION and not self._words.asks_a_condition:
            return below
        subject, truth = self._words.quoted(place), self._words.truth_of(part)
        if "total" in map(self._kind_of, rule.body):
            truth = None  # It compares one member, in place of the least or the greatest.
        try:
            sides = [evaluate(term, binding) for term in part.terms]
        except UndefinedError:
            text = f"{subject} is null, as its arithmetic is undefined"
            return [placed("condition", text, place, below)]
        if place in self._words.likes or (truth is None and sides[1] in ("true", "false")):
            return self._resting_on(place, below)
        relation = part.relations[0] if holds else OPPOSITES[part.relations[0]]
        is_plain = isinstance(sides[0], Blank) and isinstance(part.terms[1], Constant)
        if self._words.is_turned_round(part):
            sides, relation = sides[::-1], MIRRORED[relation]
        fact, verdict = f" {relation} ".join(values_text(*sides)), str(truth == holds).lower()
        test = test_of(ground.atom) if isinstance(ground, GroundLiteral) else None
        if test and not holds and may_be_undefined(test):
            fact, verdict = f"{fact}, or it is undefined", f"not {str(truth).lower()}"
        if truth is None:
            text = f"in {subject}, {fact}"
        else:
            text = f"{subject} is {verdict}" + f": {fact}" * (not is_plain and fact != place.text)
        remark = self._remark(ground, scope) if ground else ranges_remark(part, binding)
        return [placed("condition", text + remark, place, below)]

    def _resting_on(self, place: Place, below: list[Reason]) -> list[Reason]:
        """Returns a node for a condition that has become several, whose truth it cannot tell."""
        subject = self._words.quoted(place)
        if not below or all(node["text"].startswith(subject) for node in below):
            return below
        return [placed("part", f"{subject} rests on this", place, below)]

    def _read(self, part: Part, binding: Binding, scope: Scope) -> list[Reason]:
        """Says where a value that is compared comes from."""
        if isinstance(part, Aggregate) and set(part.shared) <= binding.keys():
            tally = self._demand.tally(part, binding, False)
            return self._total(part, GroundAggregate(tally, (), 0), scope)
        if isinstance(part, Literal) and variables_in(part.atom) <= binding.keys():
            return self._given(evaluate(part.atom, binding), scope)
        return []

    def _given(self, atom: Atom, scope: Scope) -> list[Reason]:
        if signature_of(atom) in self._words.feeds:
            return self._atom(atom, scope)
        if not self._is_of_a_query(atom):
            return super()._given(atom, scope)
        if self._truth(GroundLiteral(atom), scope) is not None:
            return self._atom(atom, scope)
        # It may hold, so the cells that would make it are all that can be said.
        instance = self._demand.instances_of(atom)[0]
        rule, binding = instance.source, instance.binding
        assert isinstance(rule, Rule)
        read = (part for part in rule.body if self._kind_of(part) in ("cell", "value"))
        below = [node for part in read for node in self._read(part, binding, scope)]
        if self._is_step(atom):
            return below
        return [reason("value", f"supposing that {self._words.said(atom)}", below)]

    def _total(self, part: Aggregate, ground: GroundAggregate, scope: Scope) -> list[Reason]:
        (element,) = part.elements
        members = (own.atom.signature for own in element.condition if isinstance(own, Literal))
        gloss = self._words.glossary[next(members)]
        subject = self._words.quoted(gloss.place)
        if isinstance(weight := element.terms[0], Operation):
            (mean,) = values_text(evaluate(weight.arguments[1]))
            subject = f"the sum of the values in {subject}, each less {mean},"
        elif gloss.name == "avg":
            subject = f"the {part.function[1:]} in {subject}"
        truths = {
            own.condition[0].atom: counts(
                own, lambda read: self._element_truth(ground, read, scope)
            )
            for own in ground.tally.elements
        }
        sure = [atom for atom, truth in truths.items() if truth]
        unsure = [atom for atom, truth in truths.items() if truth is None]
        below = [node for atom in sure[:MOST_ELEMENTS] for node in self._atom(atom, scope)]
        below += more(len(sure) - MOST_ELEMENTS, "rows")
        below += [reason("value", f"perhaps {self._words.said(a)}") for a in unsure[:MOST_ELEMENTS]]
        below += more(len(unsure) - MOST_ELEMENTS, "that it may take")
        remark = self._remark(ground, scope).removeprefix(", as it").removeprefix(", where it")
        return [placed("total", subject + (remark or " rests on blanks"), gloss.place, below)]


def _distinct(nodes: Iterable[Reason]) -> list[Reason]:
    return list({repr(node): node for node in nodes}.values())
