"""Works out the certain predicates that local rules look up, once for all parts of a table."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence

from ...schemas.settings.solve import SolveOptions
from ..tables.stored import AnyTable
from .analysis.analysis import Analysis
from .core.names import HIDDEN, Constant, Signature
from .core.observer import Observer
from .excerpts import Excerpt
from .language.tree import Literal, Rule, with_literals
from .lookups import RowLookup, of_answer, of_table
from .outline import Outline, Written
from .rows.locality import Locality
from .rows.policy import Lookup, NotLocalError
from .solving.engines import Engines


class LookupSolver:
    """Takes facts and tables as they stand, and has the general engine derive any other lookup."""

    def __init__(
        self,
        analysis: Analysis,
        outline: Outline,
        tables: Mapping[str, AnyTable],
        options: SolveOptions,
        observer: Observer,
        engines: Engines,
    ) -> None:
        self._analysis, self._outline, self._tables = analysis, outline, tables
        self._options = options.model_copy(update={"bounds": {}, "decisive_blanks": False})
        self._observer, self._engines = observer, engines
        self._found: dict[Signature, Lookup] = {}

    def of(self, signatures: Sequence[Signature]) -> dict[Signature, Lookup]:
        """Raises NotLocalError for a predicate whose atoms the row engine cannot hold."""
        found = self._found
        for signature in signatures:
            if signature not in found and (given := self._given(signature)) is not None:
                found[signature] = given
        if derived := [signature for signature in signatures if signature not in found]:
            below = self._outline.graph.below(derived)
            rules, limits = self._outline.rules_for(below), self._engines.limits
            excerpt = Excerpt.of(self._analysis, rules, below, derived, limits)
            deadline = self._engines.deadline
            answer = excerpt.solve(self._tables, self._options, self._observer, deadline)
            for signature in derived:
                if not answer.world_views:
                    raise NotLocalError(signature, "the facts contradict each other")
                found[signature] = of_answer(answer, signature)
        return {signature: found[signature] for signature in signatures}

    def _given(self, signature: Signature) -> Lookup | None:
        outline = self._outline
        if outline.is_stated(signature):
            rules = (rule for rule in self._analysis.rules.expanded if not rule.directive)
            atoms = [
                atom for rule in rules for atom, _ in rule.heads if atom.signature == signature
            ]
            rows = [tuple(t for t in atom.arguments if isinstance(t, Constant)) for atom in atoms]
            if any(len(row) < signature.arity for row in rows):
                raise NotLocalError(signature, "a constant in it is no plain value")
            return RowLookup(rows, signature.arity)
        if outline.is_derived(signature):
            return None
        excerpt = Excerpt.of(self._analysis, {}, [signature], [], self._engines.limits)
        (facts,) = excerpt.facts(excerpt.read(self._tables))
        return of_table(facts, bool(outline.feeds[signature].columns[0].description.key))


def rules_for_units(
    outline: Outline,
    locality: Locality,
    decided: Collection[Signature],
    lookups: Collection[Signature],
) -> tuple[dict[Rule, Rule], dict[Signature, Signature]]:
    """Returns the rules that decide some units alone, and the lookups that those need as facts.

    Such a lookup gets a name of its own, since its predicate may also be a part of each unit. The
    second result maps those names to the lookups.
    """
    stated = list(filter(outline.is_stated, lookups))
    names = {
        signature: signature._replace(name=f"{HIDDEN}lookup_{signature.name.replace('-', 'N')}")
        for signature in lookups
        if signature not in stated
    }
    rules = outline.rules_for([*decided, *stated])
    looked_up = {
        local.rule: local.lookups for head in decided for local in locality.rules.get(head, ())
    }

    def renamed(written: Written) -> Rule:
        # Expanding a rule keeps each atom's offset.
        uses = {
            (read.atom.offset, read.atom.signature, read.atom in looked_up.get(rule, ()))
            for rule in written.instances
            for read in rule.literals()
        }

        def literal(old: Literal) -> Literal:
            (signature, *others), offset = old.atom.signatures, old.atom.offset
            own = [found for found in (signature, *others) if (offset, found, True) in uses]
            if names.keys().isdisjoint(own):
                return old
            if set(others) - {signature} or (offset, signature, False) in uses:
                reason = f"{written.rule.place}: one atom in it is both looked up and local"
                raise NotLocalError(written.heads[0], reason)
            return old._replace(atom=dataclasses.replace(old.atom, name=names[signature].name))

        return with_literals(written.rule, literal)

    rules |= {own.rule: renamed(own) for own in outline.readers(names) if own.rule in rules}
    return rules, {name: signature for signature, name in names.items()}
