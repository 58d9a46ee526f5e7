"""Grounds a program in columns, and joins to that what clingo's grounder makes of the rest."""

import numpy as np

from ....kernels.device.selection import Devices
from ....schemas.traces.joins import JoinRow
from ..core.ground_program import FACT, Atoms, GroundProgram, ShownColumns
from ..core.names import Signature
from ..joins.datalog import Datalog
from ..joins.evaluation import Engine
from ..joins.ground_rules import Extent, GroundRules
from ..joins.inputs import Inputs
from ..joins.lowering import SHOWN
from ..joins.relation import Relation, Reserve
from ..language.rules import Rules
from .divided_program import DividedProgram, visible
from .division import Policy
from .grounder import ColumnarPart, Flat, flatten
from .growth import likeliest_to_grow
from .handover import hand_over, shown_by_clingo, wanted_by_clingo
from .job import Job


def ground_in_columns(rules: Rules, job: Job, is_whole: bool) -> GroundProgram:
    grounding = _Grounding(
        rules,
        job,
        needs_atoms=job.options.decisive_blanks or not job.analysis or job.options.engine != "auto",
    )
    if is_whole and grounding.sums_can_cancel():
        grounding = _Grounding(rules, job, needs_atoms=True)
    if is_whole:
        grounding.require_32_bits_for_clingo()
    return grounding.finish()


class _Grounding:
    def __init__(self, rules: Rules, job: Job, needs_atoms: bool) -> None:
        asked = "clingo's grounder was asked for" if job.grounder == "clingo" else None
        policy = Policy(asked, needs_atoms=needs_atoms)
        self._job = job
        self._offered = job.analysis.offered if job.analysis else []
        self._program = program = DividedProgram(rules, job.facts if job.analysis else None, policy)
        self._inputs = Inputs(job.facts, program.plain, program.symbols, program.constants)
        self._ground = GroundRules()
        self._extents: dict[Signature, Extent] = {}
        self._warnings: dict[str, None] = {}
        self._evaluate()

    def _evaluate(self) -> None:
        job, division, inputs = self._job, self._program.division, self._inputs
        for signature, given in self._program.fed.items():
            job.progress(f"encoding {given.signature}")
            ground = None if signature in division.monotone else self._ground
            reserve = self._reserving(f"The predicate `{given.signature}`")
            self._extents[signature] = inputs.table(given, ground, reserve)
        by_rules = {name for stratum in division.strata for name in stratum.predicates}
        facts = {}
        for signature, written in inputs.plain_facts().items():
            rows = Relation.union([written], signature.arity, self._reserving("The facts"))
            if signature in by_rules:
                facts[signature] = rows
            else:
                self._extents[signature] = Extent(rows, rows)
        devices, progress = Devices(job.observer.device, job.options.threads), job.progress
        engine = Engine(devices, inputs.values, job.memory, job.observer, progress, self._warnings)
        Datalog(engine, division, self._extents, facts, self._ground).run()

    def sums_can_cancel(self) -> bool:
        """Whether a bound may add up weights of both signs, which two fixpoints cannot settle."""
        monotone = self._program.division.monotone.intersection(self._program.shown)
        if not monotone or not any(bound.column for bound in self._job.options.bounds.values()):
            return False
        # A weight can also come from a table that the result's key leads to.
        columns = (column for feed in self._offered for column in feed.columns)
        relations = [self._extents[signature].upper for signature in monotone]
        return any(one.ends(at)[0] < 0 for one in relations for at in range(one.arity)) or any(
            column.ends and column.ends[0] < 0 for column in columns
        )

    def require_32_bits_for_clingo(self) -> None:
        program, is_symbol = self._program, self._inputs.values.is_symbol
        wide = [
            (signature, index)
            for signature in wanted_by_clingo(program, self._extents)
            for index, column in enumerate(self._extents[signature].upper.columns)
            if ((column != column.astype(np.int32)) & ~is_symbol(column)).any()
        ]
        has_wide_inputs = self._job.analysis or program.rules.has_wide_integers
        theirs = program.division.for_clingo
        written = (rule for statement in theirs for rule in statement.written)
        if theirs and (wide or has_wide_inputs or program.rules.might_pass_32_bits(written)):
            from ..analysis.analysis import Analysis  # Arrow's compute functions import slowly
            from ..analysis.widths import require_32_bits

            analysis = self._job.analysis or Analysis(program.rules, [])
            require_32_bits(analysis, program.on_clingo(), wide)

    def finish(self) -> GroundProgram:
        job, program = self._job, self._program
        own = self._extents.keys() - shown_by_clingo(program, self._extents)
        shown = [self._columns(signature) for signature in program.shown if signature in own]
        shown = [one for one in shown if len(one.atoms) or one.signature in program.tables]
        blanks = self._inputs.unknowns if job.options.decisive_blanks else []
        watched = [one.atoms.ravel() for one in (*shown, *blanks) if one.atoms.strides != (0,)]
        watched = np.concatenate([np.empty(0, np.int32), *watched])
        part = ColumnarPart(self._ground.words(), self._ground.last_atom, watched[watched > FACT])
        defined = [one for one, extent in self._extents.items() if extent.upper.rows]
        defined += [feed.signature for feed in self._offered]
        job.progress("joining the ground rules")
        if program.division.for_clingo:
            flat = self._with_clingo(part, defined)
        else:
            flat = flatten(part, program.rules.semantics)
        for warning in dict.fromkeys([*program.undefined(defined), *self._warnings]):
            job.warn(warning)

        def renamed(atoms: Atoms) -> Atoms:
            if atoms.strides == (0,):
                return atoms
            return np.where(atoms > FACT, flat.renamed[np.maximum(atoms, 0)], atoms)

        return GroundProgram(
            flat.program,
            flat.named,
            [one._replace(atoms=renamed(one.atoms)) for one in shown],
            list(program.tables),
            flat.bridges if program.shows_everything else None,
            [one._replace(atoms=renamed(one.atoms)) for one in blanks],
        )

    def _columns(self, predicate: Signature) -> ShownColumns:
        signature = predicate._replace(name=predicate.name.removeprefix(SHOWN))
        extent, reserve = self._extents[predicate], self._reserving(f"The result `{signature}`")
        rows, atoms = extent.upper.sorted(reserve), extent.atoms(reserve)
        return ShownColumns(signature, rows.columns, atoms, self._inputs.values, self._job.memory)

    def _with_clingo(self, part: ColumnarPart, defined: list[Signature]) -> Flat:
        """Adds clingo's predicates to `defined`."""
        job, program = self._job, self._program
        grounder = hand_over(program, self._extents, self._inputs.values, job.memory)
        for statement in program.division.for_clingo:
            if statement.reason and not statement.is_bridge:
                place = statement.place
                job.observer.trace(JoinRow.of_clingo(place.text, str(place), statement.reason))
        tick = job.tick(lambda: likeliest_to_grow(program.rules.sources, program.on_clingo()))
        flat = grounder.ground(part, tick)
        defined += [signature for signature, has_atoms in grounder.signatures.items() if has_atoms]
        self._warnings |= dict.fromkeys(grounder.diagnostics.warnings(visible(defined)))
        return flat

    def _reserving(self, what: str) -> Reserve:
        return lambda size: self._job.memory.reserve(size, what)
