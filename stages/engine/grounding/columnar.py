"""Grounds a program with the join engine, and hands clingo the statements that are left.

clingo gets just the relations that those read: certain rows as facts, and others as externals.
"""

import itertools

import numpy as np

from ....kernels.device.selection import Devices
from ....schemas.traces.joins import JoinRow
from ..core.ground_program import FACT, Atoms, GroundProgram, ShownColumns
from ..core.names import HIDDEN, LINK, Signature, atom_text, variables
from ..joins.bodies import Bodies
from ..joins.datalog import evaluate
from ..joins.evaluation import Engine
from ..joins.ground_rules import Extent, GroundRules
from ..joins.inputs import Inputs
from ..joins.lowering import SHOWN
from ..joins.values import Values
from ..language.rules import Rules
from ..language.tree import Rule
from .divided_program import DividedProgram, visible
from .grounder import ColumnarPart, Flat, Grounder, flatten
from .job import Job

_CLINGO_BYTES_PER_CELL = 120


def ground_in_columns(rules: Rules, job: Job, is_whole: bool) -> GroundProgram:
    """`is_whole` is false for a lower layer, whose faults come again with the whole program."""
    needs_atoms = job.options.decisive_blanks or not job.analysis or job.options.engine != "auto"
    grounding = _Grounding(rules, job, needs_atoms)
    if is_whole and grounding.sums_can_cancel():
        grounding = _Grounding(rules, job, needs_atoms=True)
    if is_whole:
        grounding.require_32_bits_for_clingo()
    return grounding.finish()


class _Grounding:
    """Evaluates the join engine's share when it is made. `finish` adds clingo's."""

    def __init__(self, rules: Rules, job: Job, needs_atoms: bool) -> None:
        self._job = job
        self._offered = job.analysis.offered if job.analysis else []
        facts, to_clingo = job.facts if job.analysis else None, job.grounder == "clingo"
        self._program = program = DividedProgram(rules, facts, needs_atoms, to_clingo)
        self._inputs = Inputs(job.facts, program.plain, program.lowering.values, program.constants)
        self._ground = GroundRules()
        self._extents: dict[Signature, Extent] = {}
        self._warnings: dict[str, None] = {}
        self._evaluate()
        self._theirs = theirs = program.division.for_clingo
        bridges = {head for found in theirs if found.is_bridge for head in found.heads}
        mentioned = {name for found in theirs for name in (*found.reads, *found.heads)}
        self._handed_over = sorted((mentioned - bridges) & self._extents.keys())
        heads = {head for found in theirs for head in found.heads}
        given = self._handed_over if program.shows_everything else ()
        self._shown_by_clingo = heads.union(given).intersection(program.shown)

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
        bodies = Bodies(engine, self._extents, self._ground)
        for stratum in division.strata:
            evaluate(stratum, bodies, division.uncertain, division.monotone)

    def sums_can_cancel(self) -> bool:
        """Whether a bound may add up weights of both signs, which two fixpoints cannot settle."""
        monotone = self._program.division.monotone.intersection(self._program.shown)
        if not monotone or not any(bound.column for bound in self._job.options.bounds.values()):
            return False
        # A weight can also come from a table that the result's key leads to.
        ends = (column.ends for feed in self._offered for column in feed.columns)
        relations = [self._extents[signature].upper for signature in monotone]
        derived = (rows.ends(at) for rows in relations for at in range(rows.arity))
        return any(pair and pair[0] < 0 for pair in itertools.chain(derived, ends))

    def require_32_bits_for_clingo(self) -> None:
        program, is_symbol = self._program, self._inputs.values.is_symbol
        wide = [
            (signature, index)
            for signature in self._handed_over
            for index, column in enumerate(self._extents[signature].upper.columns)
            if ((column != column.astype(np.int32)) & ~is_symbol(column)).any()
        ]
        has_wide_inputs = self._job.analysis or program.rules.has_wide_integers
        given = (rule for statement in self._theirs for rule in statement.written)
        written = (rule for rule in given if isinstance(rule, Rule))
        if self._theirs and (wide or has_wide_inputs or program.rules.might_pass_32_bits(written)):
            from ..analysis.analysis import Analysis  # Arrow's compute functions import slowly
            from ..analysis.widths import require_32_bits

            analysis = self._job.analysis or Analysis(program.rules, [])
            require_32_bits(analysis, program.on_clingo(), wide)

    def finish(self) -> GroundProgram:
        job, program = self._job, self._program
        own = self._extents.keys() - self._shown_by_clingo
        shown = [self._columns(signature) for signature in program.shown if signature in own]
        shown = [rows for rows in shown if len(rows.atoms) or rows.signature in program.tables]
        blanks = self._inputs.unknowns if job.options.decisive_blanks else []
        watched = [rows.atoms.ravel() for rows in (*shown, *blanks) if rows.atoms.strides != (0,)]
        watched = np.concatenate([np.empty(0, np.int32), *watched])
        part = ColumnarPart(self._ground.words(), self._ground.last_atom, watched[watched > FACT])
        defined = [name for name, extent in self._extents.items() if extent.upper.rows]
        defined += [feed.signature for feed in self._offered]
        job.progress("joining the ground rules")
        if self._theirs:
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
            [rows._replace(atoms=renamed(rows.atoms)) for rows in shown],
            list(program.tables),
            flat.bridges if program.shows_everything else None,
            [rows._replace(atoms=renamed(rows.atoms)) for rows in blanks],
        )

    def _columns(self, predicate: Signature) -> ShownColumns:
        signature = predicate._replace(name=predicate.name.removeprefix(SHOWN))
        extent = self._extents[predicate]
        reserve = self._job.memory.reserving(f"The result `{signature}`")
        rows, atoms = extent.upper.sorted(reserve), extent.atoms(reserve)
        return ShownColumns(signature, rows.columns, atoms, self._inputs.values, self._job.memory)

    def _with_clingo(self, part: ColumnarPart, defined: list[Signature]) -> Flat:
        """Grounds clingo's statements, and adds its predicates to `defined`."""
        job, program, theirs = self._job, self._program, set(self._theirs)
        statements = [
            *(program.plain_facts if program.compound_constant else ()),
            *(rule for found in program.statements if found in theirs for rule in found.written),
            *(found for found in program.declarations if found.directive != "#show"),
        ]
        grounder = Grounder(program.rules, statements)
        for signature in self._handed_over:
            if not (program.compound_constant and signature in program.plain.rows):
                extent = self._extents[signature]
                size = _CLINGO_BYTES_PER_CELL * extent.upper.rows * (1 + signature.arity)
                job.memory.reserve(size, f"`{signature}`, as facts for clingo's grounder,")
                grounder.add(_as_text(signature, extent, self._inputs.values))
        hidden = sorted(found for found in program.declared if found.name.startswith(HIDDEN))
        grounder.add("".join(f"#defined {signature}." for signature in hidden))
        if not program.shows_everything:
            shown = sorted(found for found in self._shown_by_clingo if SHOWN not in found.name)
            grounder.add(f"#defined {LINK}/1. #show {LINK}/1.")
            grounder.add("".join(f"#show {signature}." for signature in shown))
        for statement in self._theirs:
            if statement.reason and not statement.is_bridge:
                place = statement.place
                job.observer.trace(JoinRow.of_clingo(place.text, str(place), statement.reason))
        flat = grounder.ground(job, part, program.on_clingo())
        defined += grounder.defined
        self._warnings |= dict.fromkeys(grounder.diagnostics.warnings(visible(defined)))
        return flat


def _as_text(signature: Signature, extent: Extent, values: Values) -> str:
    """Writes facts, and for each uncertain atom an external, which native/aspif.cpp links to it."""
    name, lower, open_rows = signature.name, extent.lower, extent.open
    text = f"#defined {signature}. {values.facts(name, lower.columns, lower.rows)}"
    if open_rows is None or not open_rows.rows:
        return text
    numbered, terms = f"{HIDDEN}open_{name.replace('-', 'N')}", variables(signature.arity)
    row, link = atom_text(numbered, [*terms, "N"]), f"{LINK}(N)"
    return (
        f"{text}{values.facts(numbered, open_rows.columns, open_rows.rows)}"
        f"#external {link} : {row}. {atom_text(name, terms)} :- {row}, {link}."
    )
