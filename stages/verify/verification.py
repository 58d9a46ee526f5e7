"""Checks a stored solve with clingo, and says what that proves."""

import contextlib
import math
import random
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ...schemas.errors import AuditError, InputError
from ...schemas.settings.solve import DECISIVE_BLANKS
from ...schemas.traces.verify import VerificationRow
from ..store.solves import StoredSolve
from ..store.stored_files import StoredFile
from .bound_checks import bound_faults, find_bound
from .claims import Claims, Row, faults_of_form
from .comparison import Comparison
from .ground_rules import GroundRules, ground
from .keys import NoSampleError
from .limits import EVERYTHING, CannotCheckError, Effort, TooLargeError
from .program_text import Problem
from .sampling import Sample, draw_sample
from .view_finder import GLANCE, OTHERS, View, ViewFinder
from .whole_program import ground_whole

if TYPE_CHECKING:
    from .queries.published import Published

_INPUT = "the stored input"


def verify_solve(
    solve: StoredSolve, effort: Effort, seed: int | None, progress: Callable[[str], None]
) -> VerificationRow:
    """Returns the verdict. The default seed is the run's own, so each run gets another sample."""
    seed = int(solve.run_id[-8:], 16) if seed is None else seed
    seconds = None if effort == EVERYTHING else solve.settings.time_limit
    check = _Check(solve, effort, seed, progress, time.monotonic() + (seconds or math.inf))
    verdict = "verified"
    try:
        check.run()
    except CannotCheckError as reason:
        verdict = "cannot_check"
        check.not_proved.insert(0, f"anything: {reason}")
        check.not_proved += [f"more than that {agreed}" for agreed in check.agreed]
    except AuditError as damage:
        check.faults.append(str(damage))
    if check.faults and check.may_mean_otherwise:
        verdict = "cannot_check"
        check.not_proved = [
            "anything: an earlier kenflow made this run, and read numbers and dates otherwise. "
            f"By today's rules, {check.faults[-1]}. Run it again"
        ]
        check.faults = []
    if published := check.published:
        for texts in (check.proved, check.not_proved):
            texts[:] = map(published.reworded, texts)
    is_seeded = check.sample or check.checked < (solve.world_views or 0)
    return VerificationRow(
        verdict="failed" if check.faults else verdict,
        semantics=check.semantics,
        world_views_checked=check.checked,
        sampled_keys=len(check.sample.keys) if check.sample else None,
        seed=check.seed if is_seeded and check.checked else None,
        faults=check.faults,
        proved=[] if check.faults or verdict != "verified" else check.proved + check.agreed,
        not_proved=[] if check.faults else check.not_proved,
    )


@dataclass
class _Check:
    """One verification under way, which gathers its faults and what it has and has not proved."""

    solve: StoredSolve
    effort: Effort
    seed: int
    report: Callable[[str], None]
    deadline: float
    semantics: str | None = None
    sample: Sample | None = None
    checked: int = 0
    may_mean_otherwise: bool = False
    """Whether intact files may disagree with clingo only because the language has changed."""
    faults: list[str] = field(default_factory=list)
    proved: list[str] = field(default_factory=list)
    not_proved: list[str] = field(default_factory=list)
    unchecked_bounds: dict[str, str] = field(default_factory=dict)
    agreed: list[str] = field(default_factory=list)
    """What DuckDB found on fillings. That alone does not verify a run."""
    published: "Published | None" = None
    """Set if the program has queries. `solve` is then that of their plain rules."""

    def progress(self, message: str) -> None:
        """Every long step calls this often, so it also keeps the stage's time limit."""
        if time.monotonic() > self.deadline:
            limit = self.solve.settings.time_limit
            raise CannotCheckError(f"the stage's time limit of {limit:g} s is up; --all goes on")
        self.report(f"verifying {self.solve.stage}: {message}")

    def run(self) -> None:
        solve = self.solve
        self.progress("reading the stored files")
        inputs = solve.earlier_files or solve.inputs.values()
        for file in (*solve.rules, *inputs, *solve.results.values()):
            if not file.is_intact():
                self.faults.append(f"{file.path} is not the file that the run recorded")
        if self.faults and not all(file.is_intact() for file in inputs):
            return
        bounds = [name for name in solve.results if name in solve.settings.bounds]
        added = [*bounds, *[DECISIVE_BLANKS] * solve.settings.decisive_blanks]
        results = {name: file for name, file in solve.results.items() if name not in added}
        self.not_proved += [f"the table `{name}`" for name in added[len(bounds) :]]
        if solve.world_views is None:
            raise CannotCheckError("the run did not record how many world views it found")
        if misshapen := list(faults_of_form(results, solve.world_views)):
            self.faults += misshapen
            return
        self.semantics = solve.semantics()
        with _refusing():
            has_queries = any(source.sql for source in solve.sources())
        (self._check_queries if has_queries else self._check_rules)(results, solve.world_views)
        checked = [name for name in bounds if name not in self.unchecked_bounds]
        if checked and self.checked:
            self.proved.append(f"the bounds {_listed(checked)}")
        self.not_proved += [f"the bound `{n}`: {why}" for n, why in self.unchecked_bounds.items()]
        if listed := [name for name, output in solve.settings.outputs.items() if output.over]:
            self.not_proved.append(f"that {_listed(listed)} lists each other key as `no`")
        if solve.settings.has_sheets:
            self.not_proved.append("the columns that `carry` and `why` add")

    def _check_queries(self, results: Mapping[str, StoredFile], found: int) -> None:
        from ..queries.replay import replayed  # rules alone need neither sqlglot nor DuckDB
        from .queries.published import Published

        bounds = self.solve.settings.bounds
        with _refusing(), replayed(self.solve, self.solve.sources(), self.progress) as replay:
            self.published = published = Published(replay)
            tested = published.on_fillings(self.effort, self.seed, self.progress)
            self.faults += tested.faults
            self.agreed = tested.proved
            self.not_proved += tested.not_proved
            of_views = [name for name, bound in bounds.items() if bound.table in published.names]
            self.unchecked_bounds |= dict.fromkeys(of_views, "it is over a view")
            others = {name: bound for name, bound in bounds.items() if name not in of_views}
            settings = replay.solve.settings.model_copy(update={"bounds": others})
            self.solve = replay.solve._replace(settings=settings)
            self._check_rules(published.as_atoms(results), found)

    def _check_rules(self, results: Mapping[str, StoredFile], found: int) -> None:
        solve = self.solve
        assert self.semantics
        tables = solve.tables() if self.effort == EVERYTHING else solve.any_tables()
        with _refusing("the queries without their shortcuts" if self.published else _INPUT):
            problem = Problem.of(
                solve.settings, solve.sources(), self.semantics, tables, self.progress
            )
        if self.published:
            problem = problem._replace(most_comparisons=self.effort.facts)
        try:
            self._compare(problem, results, found)
        except TooLargeError:
            if not 0 < (facts := problem.count_facts({})) <= self.effort.facts_without_sampling:
                raise
            # Few rows can ground to a great deal, and a sample of them may not.
            self.effort = self.effort._replace(facts_without_sampling=0, facts=facts - 1)
            self._compare(problem, results, found)

    def _compare(self, problem: Problem, results: Mapping[str, StoredFile], found: int) -> None:
        effort = self.effort
        claims = self._claims(problem, results, found)
        problem, chosen = self.sample[:2] if self.sample else (problem, {})
        if (facts := problem.count_facts(chosen)) > effort.facts:
            raise CannotCheckError(f"{facts:,} facts are too much; --all goes on")
        # A row takes a rule and an output, so grounding would only find this out slowly.
        if 2 * claims.rows > effort.ground_literals * max(found, 1):
            raise TooLargeError(f"{claims.rows:,} rows of results are too much; --all goes on")
        with _refusing():
            problem = problem.with_facts(chosen)
        self.progress("grounding")
        program = self._ground(problem)
        atoms = claims.rows_of(program.shown)
        if spelt_out := claims.spelt_out(program.shown, atoms):
            program = self._ground(problem._replace(spelt_out=spelt_out))
            atoms = claims.rows_of(program.shown)
        if self.solve.saw_decimals_as_text and not self.faults:
            self.may_mean_otherwise = program.has_exact_values
        finder = ViewFinder(program, self.progress)
        comparison = Comparison(finder, atoms, problem.semantics)

        numbers = range(1, found + 1)
        if found > effort.world_views:
            numbers = sorted(random.Random(self.seed).sample(numbers, int(effort.world_views)))
        for number in numbers:
            claimed = claims.of_view(number)
            self.checked += 1
            # Two world views can differ only outside a sample.
            if not (view := comparison.match(claimed, alone=not self.sample)):
                self.faults.append(f"world view {number} is not a world view of the rules")
                with contextlib.suppress(CannotCheckError):
                    spell = self.published.row_text if self.published else str
                    self.faults += comparison.differences(claimed, spell)
                return
            self._check_bounds(results, atoms, finder, view if comparison.is_exact else None)
        if found:
            self._state_views(comparison, claims, found)
        if self.sample or self.checked < found:
            self.not_proved.append("whether there are other world views")
        else:
            self._check_others(comparison, found)

    def _ground(self, problem: Problem) -> GroundRules:
        if self.sample:
            return ground(problem, self.sample.rules, self.effort.ground_literals, self.progress)
        return ground_whole(problem, self.effort.ground_literals, self.progress)

    def _check_bounds(
        self,
        results: Mapping[str, StoredFile],
        atoms: Mapping[Row, list[int]],
        finder: ViewFinder,
        view: View | None,
    ) -> None:
        solve = self.solve
        for name, bound in solve.settings.bounds.items():
            try:
                if self.sample:
                    raise CannotCheckError("it takes every row")
                if not view or (solve.world_views, solve.more) != (1, False):
                    raise CannotCheckError("another world view could show the same atoms")
                columns = results[bound.table].headers()[:-2]
                found = find_bound(bound, columns, atoms, finder.parts, view, finder.tick)
                self.faults += bound_faults(name, bound, solve.results[name].read(), found)
            except CannotCheckError as reason:
                self.unchecked_bounds[name] = str(reason)

    def _claims(self, problem: Problem, results: Mapping[str, StoredFile], found: int) -> Claims:
        """Of a sample, if one is called for and is sound."""
        facts = problem.count_facts({})
        if found and facts > self.effort.facts_without_sampling:
            self.progress("drawing a sample")
            try:
                with _refusing():
                    sample = draw_sample(problem, self.effort.sampled_keys, self.seed)
                claims = Claims(results, sample)
                if results and len(claims.left_out) == len(results):
                    raise NoSampleError(f"every result joins rows of `{sample.table}`")
                if len(sample.keys) < sample.all_keys:
                    self.sample = sample
                    return claims
            except NoSampleError as reason:
                if facts > self.effort.facts:
                    raise CannotCheckError(
                        f"the whole is large, and no sample is sound, since {reason}; --all goes on"
                    ) from None
                self.proved.append(f"all rows were checked: no sample is sound, since {reason}")
        return Claims(results, None)

    def _state_views(self, comparison: Comparison, claims: Claims, found: int) -> None:
        semantics, sample = self.semantics, self.sample
        founded = semantics == "faeel" and not sample and comparison.is_exact
        weaker = {"faeel": "g94", "s16": "k15"}.get(str(semantics), semantics)
        which = "the stored answer is" if found == 1 else f"each of the {found:,} stored answers is"
        if self.checked < found:
            which = f"each of {self.checked:,} answers drawn from the {found:,} stored is"
            self.not_proved.append("the other stored world views")
        claim = f"{which} what is known and possible in a {weaker} world view"
        if sample:
            claim += (
                f", for {len(sample.keys):,} of the {sample.all_keys:,} keys of `{sample.table}`"
            )
            self.not_proved.append("the rows of other keys, or that they fit the constraints")
        self.proved.insert(0, claim)
        if claims.left_out:
            self.not_proved.append(f"{_listed(claims.left_out)}, which joins rows of many keys")
        if founded:
            self.proved.append("foundedness: no subjective literal can support itself")
        elif semantics == "faeel":
            self.not_proved.append("foundedness, which faeel asks of a g94 world view")
        if semantics == "s16":
            side = self.proved if comparison.is_exact and not sample else self.not_proved
            side.append("maximality, which s16 asks of a k15 world view")

    def _check_others(self, comparison: Comparison, found: int) -> None:
        more, other = self.solve.more, "other " if found else ""
        if more is None:
            self.not_proved.append("whether there are other world views; the run does not say")
            return
        claim = "there are other world views" if more else f"there is no {other}world view"
        try:
            has_another = comparison.has_another(GLANCE if more else OTHERS)
        except CannotCheckError as reason:
            has_another, doubt = None, str(reason)
        else:
            doubt = "clingo finds one, which may be unfounded or not maximal"
        if has_another is None or (has_another and not comparison.is_exact):
            if not found:
                raise CannotCheckError(f"the run says that {claim}, and {doubt}")
            self.not_proved.append(f"that {claim}: {doubt}")
        elif has_another == more:
            self.proved.append(claim)
        else:
            self.faults.append(f"the run says that {claim}, and clingo finds otherwise")


@contextlib.contextmanager
def _refusing(what: str = _INPUT) -> Iterator[None]:
    try:
        yield
    except InputError as refusal:
        raise CannotCheckError(f"this kenflow refuses {what}. {refusal}") from None


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
