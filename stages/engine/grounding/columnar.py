"""Grounds a program with the join engine, and hands clingo the statements that are left."""

import itertools

import numpy as np

from ....kernels.device.cuda import failing_in_cupy
from ....kernels.device.selection import Devices
from ..core.ground_program import FACT, Atoms, GroundProgram, ShownColumns, Tests
from ..core.names import Signature
from ..joins.bodies import Bodies
from ..joins.datalog import evaluate
from ..joins.evaluation import Engine
from ..joins.ground_rules import Extent, GroundRules
from ..joins.inputs import Inputs
from ..joins.lowering import SHOWN
from ..joins.outcomes import Outcomes
from ..language.rules import Rules
from .divided_program import DividedProgram, visible
from .grounder import ColumnarPart, flatten
from .handover import Handover
from .job import Job


def ground_in_columns(rules: Rules, job: Job, is_whole: bool) -> GroundProgram:
    """`is_whole` is false for a lower layer, whose faults come again with the whole program."""
    is_forced = job.options.engine in ("kernel", "search")
    needs_atoms = job.options.decisive_blanks or job.offered is None or is_forced
    with failing_in_cupy("sort or select rows"):
        grounding = _Grounding(rules, job, needs_atoms)
        if is_whole and grounding.sums_can_cancel():
            grounding = _Grounding(rules, job, needs_atoms=True)
        return grounding.finish()


class _Grounding:
    """Evaluates the join engine's share when it is made. `finish` adds clingo's."""

    def __init__(self, rules: Rules, job: Job, needs_atoms: bool) -> None:
        self._job = job
        self._offered = job.offered or []
        facts, to_clingo = None if job.offered is None else job.facts, job.grounder == "clingo"
        self._program = program = DividedProgram(rules, facts, needs_atoms, to_clingo)
        self._inputs = Inputs(job.facts, program.plain, program.lowering.values, program.constants)
        self._ground = GroundRules()
        self._outcomes = Outcomes(self._inputs.values, self._ground, job.observer, job.memory)
        self._extents: dict[Signature, Extent] = {}
        self._warnings: dict[str, None] = {}
        self._evaluate()
        self._handover = Handover(program, self._extents)
        self._tests: Tests | None = None

    def _evaluate(self) -> None:
        job, division, inputs = self._job, self._program.division, self._inputs
        for signature, given in self._program.fed.items():
            job.progress(f"encoding {given.signature}")
            ground = None if signature in division.monotone else self._ground
            reserve = job.memory.reserving(f"The predicate `{given.signature}`")
            self._extents[signature] = inputs.table(given, ground, reserve)
        self._extents |= inputs.plain_facts()
        devices, progress = Devices(job.observer.device, job.options.threads), job.progress
        engine = Engine(devices, inputs.values, job.memory, job.observer, progress, self._warnings)
        self._engine = engine
        bodies = Bodies(engine, self._extents, self._ground, self._outcomes)
        for stratum in division.strata:
            evaluate(stratum, bodies, division.uncertain, division.monotone)

    def sums_can_cancel(self) -> bool:
        """Whether a bound may add up weights of both signs, or rows that rest on blanks.

        Two fixpoints cannot settle that.
        """
        monotone = self._program.division.monotone.intersection(self._program.shown)
        if monotone and self._job.options.weighed_keys is not None:
            return True
        values, bounds = self._inputs.values, self._job.options.bounds.values()
        relations = [self._extents[signature].upper for signature in monotone if bounds]
        exact = [
            column for rows in relations for column in rows.columns if values.has_exact(column)
        ]
        if any(values.rest_on_blanks(column).any() for column in exact):
            return True
        if not monotone or not any(bound.column for bound in bounds):
            return False
        if any((values.exact.intervals(column).low < 0).any() for column in exact):
            return True
        # A weight can also come from a table that the result's key leads to.
        if self._job.has_negative_weights:
            return True
        ends = (column.ends for feed in self._offered for column in feed.columns)
        derived = (rows.ends(at) for rows in relations for at in range(rows.arity))
        return any(pair and pair[0] < 0 for pair in itertools.chain(derived, ends))

    def finish(self) -> GroundProgram:
        job, program = self._job, self._program
        own = self._extents.keys() - self._handover.shown
        shown = [self._columns(signature) for signature in program.shown if signature in own]
        if job.offered is None:  # over tables, no batch of rows decides which results there are
            shown = [rows for rows in shown if len(rows.atoms) or rows.signature in program.tables]
        blanks = self._inputs.unknowns if job.watches_blanks else []
        watched = [rows.atoms.ravel() for rows in (*shown, *blanks) if rows.atoms.strides != (0,)]

        def own_part() -> ColumnarPart:
            self._tests = tests = self._outcomes.finish(job.progress)
            is_weighed = job.options.bounds or job.options.weighed_keys is not None
            if tests and (job.watches_blanks or is_weighed):
                watched.append(tests.atoms)
            atoms = np.concatenate([np.empty(0, np.int32), *watched])
            job.progress("joining the ground rules")
            return ColumnarPart(self._ground.words(), self._ground.last_atom, atoms[atoms > FACT])

        defined = [name for name, extent in self._extents.items() if extent.upper.rows]
        defined += [feed.signature for feed in self._offered]
        if self._handover.statements:
            grounder = self._handover.grounder(job, self._inputs.values, self._outcomes)
            flat = grounder.ground(job, own_part, program.on_clingo())
            defined += grounder.defined
            self._warnings |= dict.fromkeys(grounder.warnings(visible(defined)))
        else:
            flat = flatten(own_part(), program.rules.semantics)
        for warning in dict.fromkeys([*program.undefined(defined), *self._warnings]):
            job.warn(warning)
        for stratum in program.division.strata[-1:]:
            self._engine.trace_downloads(str(stratum.rules[-1].place))

        def renamed(atoms: Atoms) -> Atoms:
            if atoms.strides == (0,):
                return atoms
            return np.where(atoms > FACT, flat.renamed[np.maximum(atoms, 0)], atoms)

        return GroundProgram(
            flat.program,
            flat.named,
            [rows._replace(atoms=renamed(rows.atoms)) for rows in shown],
            list(program.tables),
            flat.bridges if program.shows_everything else None,
            [rows._replace(atoms=renamed(rows.atoms)) for rows in blanks],
            self._tests and self._tests._replace(atoms=renamed(self._tests.atoms)),
            kinds=program.kinds_of(program.tables),
            exact=vars(self._inputs.values).get("exact"),
        )

    def _columns(self, predicate: Signature) -> ShownColumns:
        signature = predicate._replace(name=predicate.name.removeprefix(SHOWN))
        extent = self._extents[predicate]
        reserve = self._job.memory.reserving(f"The result `{signature}`")
        rows, atoms = extent.upper.sorted(reserve), extent.atoms(reserve)
        return ShownColumns(signature, rows.columns, atoms, self._inputs.values, self._job.memory)
