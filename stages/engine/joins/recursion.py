"""Runs recursive rules to their fixpoint, by semi-naive evaluation.

In each round, each recursive atom of a rule drives a join with just its new rows.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....kernels.device.device import address_of
from ....kernels.joins import join_plan as plan
from ....kernels.joins.join_plan import Sink, Stop
from ....schemas.traces.joins import Purpose
from ..core.names import Signature
from ..language.places import Place
from .closure import close, closure_steps
from .endless import EndlessWatch
from .evaluation import Engine, Evaluation
from .graph_join import shape_of
from .prepared import Prepared
from .query import Match, Query, Site, first_of_several_projections, selected, simplified
from .relation import Ends, Relation
from .results import prepare
from .row_set import RowSet
from .trie_join import prepare_trie_join, searched_sets

# With more new rows than this, a round is worth a launch of its own, on all threads.
_MOST_FOLLOWED_ROWS, _MOST_FOLLOWED_ON_A_GPU = 2**12, 2**9
_WORK_PER_INPUT_ROW = 4

RecursiveRule = tuple[Signature, Callable[[Mapping[Signature, RowSet]], Query]]
"""A head's predicate, and a function that gives the rule's query over the growing sets."""


@dataclass(eq=False)
class _Variant:
    """A rule, driven by one of its recursive atoms."""

    query: Query
    delta: Match
    source: RowSet
    target: RowSet
    evaluation: Evaluation
    cursor: int = 0
    standing: Prepared | None = None
    """A plan that holds for every round."""
    is_shared: bool = False
    """Whether several threads can run that plan, since it only probes the other growing sets."""


class Recursion:
    """Grows a set of rows for each predicate of a stratum, starting from its seeds."""

    def __init__(
        self,
        engine: Engine,
        seeds: Mapping[Signature, Relation],
        recursive: Sequence[RecursiveRule],
        purpose: Purpose,
        inputs: Sequence[Relation],
    ) -> None:
        self._engine = engine
        self._purpose: Purpose = purpose
        input_rows = sum(rows.rows for rows in inputs)
        work = _WORK_PER_INPUT_ROW * input_rows
        self._device = engine.device_for(work, [*inputs, *seeds.values()])
        is_on_gpu = self._device is engine.gpu
        self._most_followed = _MOST_FOLLOWED_ON_A_GPU if is_on_gpu else _MOST_FOLLOWED_ROWS
        self._sets = {name: self._new_set(name.arity) for name in seeds}
        self._seeds = {self._sets[name]: rows.on(self._device) for name, rows in seeds.items()}
        asked = [(self._sets[name], over(self._sets).on(self._device)) for name, over in recursive]
        self._place = asked[0][1].place
        rules = [(target, query) for target, whole in asked if (query := simplified(whole))]
        self._rules = self._in_steps(self._linear(rules))
        self._input_rows = input_rows + sum(relation.rows for relation in seeds.values())
        self._sites: list[Site] = []
        self._evaluations = [self._evaluation(query.place, purpose) for _, query in self._rules]
        self._rounds = 0

    def _new_set(self, arity: int) -> RowSet:
        def reserve(size: int) -> None:
            most = max(self._evaluations, key=lambda rule: rule.rows_out, default=None)
            self._engine.memory.reserve(size, most.place if most else self._place)

        return RowSet(self._device, [None] * arity, reserve)

    def _evaluation(self, place: Place, purpose: Purpose) -> Evaluation:
        evaluation = Evaluation(self._engine, place, purpose, self._device)
        evaluation.sites = self._sites
        return evaluation

    def _linear(self, rules: list[tuple[RowSet, Query]]) -> list[tuple[RowSet, Query]]:
        """Paths joined with paths are paths joined with edges, at a fraction of the duplicates."""
        if len(rules) != 1 or rules[0][1].conditions or len(rules[0][1].matches) != 2:
            return rules
        target, query = rules[0]
        for first, second in (query.matches, query.matches[::-1]):
            names = first.variables + second.variables[1:]
            if first.relation is second.relation is target and len(set(names)) == 3 == len(names):
                chained = first.arguments + second.arguments == (*names[:2], *names[1:])
                if chained and query.outputs == (names[0], names[2]):
                    edges = second._replace(relation=self._seeds[target])
                    return [(target, query._replace(matches=(first, edges)))]
        return rules

    def _in_steps(self, rules: list[tuple[RowSet, Query]]) -> list[tuple[RowSet, Query]]:
        steps = []
        for target, query in rules:
            while not shape_of(query) and (split := first_of_several_projections(query)):
                between = self._new_set(len(split[0].outputs))
                self._seeds[between] = Relation.empty(between.arity)
                steps.append((between, split[0]))
                query = query._replace(matches=(Match(between, split[0].outputs), *split[1]))
            steps.append((target, query))
        return steps

    def run(self) -> dict[Signature, Relation]:
        queries = [query for _, query in self._rules]
        if len(self._seeds) == 1 and (steps := closure_steps(queries)):
            ((name, rows),) = self._sets.items()
            if closed := close(self._engine, self._seeds[rows], steps, queries, self._purpose):
                return {name: closed}
        self._bound_the_columns()
        variants = self._variants()
        self._start_the_sets(variants)
        watch = EndlessWatch(self._rules)
        can_follow = all(variant.standing for variant in variants)
        while pending := max((rule.source.rows - rule.cursor for rule in variants), default=0):
            rows = sum(grown.rows for grown in self._sets.values())
            self._engine.progress(f"recursion at {self._place}: {rows:,} rows")
            if not (can_follow and pending <= self._most_followed and self._follow(variants)):
                self._round(variants)
            watch.check(self._rounds, self._engine.memory)
        results = {name: rows.relation() for name, rows in self._sets.items()}
        ledger = self._device.take_ledger()
        for evaluation in self._evaluations[:1]:
            evaluation.share(ledger, 0)
        for evaluation in self._evaluations:
            evaluation.rounds = self._rounds
            evaluation.trace()
        return results

    def _bound_the_columns(self) -> None:
        """A value that is not computed comes from a seed, a fixed relation or a constant."""
        found: dict[tuple[Any, int], Ends | None] = {
            (rows, index): seed.ends(index)
            for rows, seed in self._seeds.items()
            for index in range(seed.arity if seed.rows else 0)
        }
        before = None
        while before != found:
            before = dict(found)
            for target, query in self._rules:
                for index, output in enumerate(query.outputs):
                    reads = (match for match in query.growing if output in match.arguments)
                    places = [(match.relation, match.arguments.index(output)) for match in reads]
                    ends = query._replace(matches=tuple(query.fixed)).ends(output)
                    if not ends and places:
                        if places[0] not in found:
                            continue
                        ends = found[places[0]]
                    held = found.get((target, index), ends)
                    wider = ends and held and (min(ends[0], held[0]), max(ends[1], held[1]))
                    found[target, index] = wider
        for (rows, index), ends in found.items():
            rows.ends[index] = ends

    def _variants(self) -> list[_Variant]:
        variants = []
        for (target, query), evaluation in zip(self._rules, self._evaluations, strict=True):
            evaluation.rows_in = query.rows_in
            for delta in query.growing:
                assert isinstance(delta.relation, RowSet)
                variant = _Variant(query, delta, delta.relation, target, evaluation)
                if not shape_of(query):
                    variant.is_shared = not searched_sets(query, delta)
                    evaluation.resume()
                    variant.standing = prepare(evaluation, query, delta)
                    evaluation.pause()
                variants.append(variant)
        return variants

    def _start_the_sets(self, variants: Sequence[_Variant]) -> None:
        for rows, seed in self._seeds.items():
            writers = ((rule.query, rule.standing) for rule in variants if rule.target is rows)
            query, join = next((writer for writer in writers if writer[1]), (None, None))
            rows.use_bits_if_small(self._input_rows, bool(query and join and join.ends_in(query)))
            rows.grow(4 * seed.rows + 2 * plan.WAITING_ROWS)
            if seed.rows:
                names = tuple(f"V{index}" for index in range(seed.arity))
                loading = self._evaluation(self._place, "derivation")
                query = Query((Match(seed, names),), (), names, self._place)
                loading.fill(rows, loading.slices(prepare_trie_join(query, loading)))

    def _round(self, variants: Sequence[_Variant]) -> None:
        for variant in variants:
            begin, end = variant.cursor, variant.source.rows
            if begin == end:
                continue
            evaluation, before = variant.evaluation, variant.target.rows
            evaluation.resume()
            variant.cursor = end
            if variant.standing and variant.is_shared:
                work = (end - begin) * _WORK_PER_INPUT_ROW
                join = variant.standing._replace(items=end - begin, work=work, most_work=np.inf)
                evaluation.fill(variant.target, evaluation.slices(join, begin, end))
                evaluation.note_dispatch(join)
            elif query := self._with_snapshots(variant, begin, variants):
                delta = query.matches[0] if query.matches and variant.delta.variables else None
                join = prepare(evaluation, query, delta)
                evaluation.fill(variant.target, evaluation.slices(join))
                evaluation.note_dispatch(join)
            evaluation.rows_in += end - begin
            evaluation.rows_out += variant.target.rows - before
            evaluation.pause()
        self._rounds += 1

    def _with_snapshots(
        self, variant: _Variant, begin: int, variants: Sequence[_Variant]
    ) -> Query | None:
        """The rule over fixed relations, the new rows first. None if one of them is empty."""
        if not begin:
            # With all of the driver's rows, this finds whatever the rule's other variants would.
            for other in variants:
                if other.query is variant.query:
                    other.cursor = other.source.rows
        new = variant.delta._replace(relation=variant.delta.fixed.only(slice(begin, None)))
        matches = [new if begin else variant.delta]
        matches += [match for match in variant.query.matches if match is not variant.delta]
        matches = [selected(match) for match in matches]
        if not all(match.relation.rows for match in matches):
            return None
        return variant.query._replace(matches=tuple(match for match in matches if match.arguments))

    def _follow(self, variants: Sequence[_Variant]) -> bool:
        """Takes many small rounds in one launch. False if a GPU's block ran out of turns in one."""
        started = time.perf_counter()
        for rows in self._seeds:
            rows.make_room_for_chains()
        joins = [
            variant.standing._replace(
                header=variant.standing.header._replace(cursor=variant.cursor)
            )
            for variant in variants
            if variant.standing
        ]
        listed = [word for join in joins for word in join.words()]
        words = self._device.keep("plan", np.array(listed, np.int64))
        arguments = {"join": address_of(words), "sink": int(Sink.INSERT)}
        tables = [variant.target.table for variant in variants]
        status = variants[0].evaluation.launch(
            plan.FOLLOW_DELTA, arguments, joins, tables, 1, self._most_followed
        )
        self._rounds += status.rounds
        for rows in self._seeds:
            rows.count_rows()
        after, ran = plan.fetch(self._device, words, plan.COUNTS).tolist(), {}
        for variant, join in zip(variants, joins, strict=True):
            header = plan.Join(*after[: len(join.header)])
            del after[: header.words]
            if header.cursor > variant.cursor or header.added:
                variant.evaluation.rows_in += header.cursor - variant.cursor
                variant.evaluation.rows_out += header.added
                variant.evaluation.note_dispatch(join)
                variant.cursor, ran[variant.evaluation] = header.cursor, None
        for rows in self._seeds if status.stop & Stop.FULL else ():
            if rows.is_nearly_full:
                rows.grow()
        ledger = self._device.take_ledger()
        for evaluation in ran:
            evaluation.share(ledger, time.perf_counter() - started)
        return status.stop != Stop.PAUSED
