"""Grounds a program in columns, and hands clingo's grounder what lies outside the fragment."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import clingo
import numpy as np

from ...kernels.selection import Devices
from ...schemas.join_traces import JoinRow
from ..logic.diagnostics import undefined_predicate
from ..logic.ground_program import FACT, Atoms, GroundProgram
from ..logic.grounder import ColumnarPart, Flat, Grounder, flatten
from ..logic.grounding import Job
from ..logic.growth import likeliest_to_grow
from ..logic.names import HIDDEN, LINK, Signature, atom_text, variables
from ..logic.plain_facts import PlainFacts
from ..logic.rules import Rules
from ..logic.source import Source
from ..logic.subjective import statement_around
from . import additions
from .datalog import Datalog
from .division import Division, Policy, Uncertainty, divide
from .evaluation import Engine
from .ground_rules import Extent, GroundRules
from .inputs import Inputs
from .reading import SHOWN, OutsideError, Reader, shown_as
from .relation import Relation, Reserve
from .shown import ShownColumns
from .statements import Statement, read_statements
from .syntax import Place, Symbol
from .values import Texts

_CLINGO_BYTES_PER_CELL = 120


def ground_in_columns(
    rules: Rules, plain: Sequence[PlainFacts], job: Job, is_whole: bool
) -> GroundProgram:
    grounding = _Grounding(rules, plain, job)
    grounding.evaluate(needs_atoms=job.watch_blanks)
    if grounding.sums_cancel():
        grounding = _Grounding(rules, plain, job)
        grounding.evaluate(needs_atoms=True)
    if is_whole:
        grounding.require_32_bits_for_clingo()
    return grounding.finish()


class _Grounding:
    def __init__(self, rules: Rules, plain: Sequence[PlainFacts], job: Job) -> None:
        self._rules, self._plain, self._job = rules, plain, job
        self._shows_everything = rules.shown_signatures is None and not job.tables
        """Then clingo also lists the subjective atoms, for eclingo's format."""
        rules.load([facts.rest.tobytes().decode() for facts in plain])
        reader = Reader(rules)
        self._read = read_statements(rules, plain, reader)
        self._statements = self._read.listed
        self._in_files = {signature for facts in plain for signature in facts.rows}
        self._derived = self._in_files.union(*(one.heads for one in self._statements))
        self._fed = {
            additions.rows_of(one.signature)
            if one.signature in self._derived
            else one.signature: one
            for one in job.facts
        }
        self._shown = self._add_implied_statements()
        self._compound_constant: str | None = None
        defined = dict(self._defined_constants(reader))
        self._inputs = Inputs(job.facts, plain, reader.symbols, defined)
        self._ground = GroundRules()
        self._extents: dict[Signature, Extent] = {}
        self._warnings: dict[str, None] = {}

    def _add_implied_statements(self) -> list[Signature]:
        """Returns the predicates whose atoms are shown."""
        place, statements = Place(self._rules.sources[0], 0), self._statements
        both = [one.signature for one in self._job.facts if one.signature in self._derived]
        mentioned = self._derived.union(
            *(one.reads for one in statements if self._shows_everything)
        )
        own = sorted(one for one in mentioned if not one.name.startswith((HIDDEN, SHOWN)))
        self._tables = own if self._rules.shown_signatures is None else self._rules.shown_signatures
        shown = own if self._rules.shown_signatures is None else list(self._read.shows)
        statements += [additions.copying_rows(signature, place) for signature in both]
        if self._rules.shown_signatures is None:
            statements += [additions.showing_all_but_rows(signature, place) for signature in both]
            shown = [signature for signature in shown if signature not in both]
        statements += additions.consistency(sorted(self._derived | self._fed.keys()), place)
        statements += additions.showing(shown, statements, place)
        terms = sorted(
            {head for one in statements for head in one.heads if head.name.startswith(SHOWN)}
        )
        return [signature for signature in shown if shown_as(signature) not in terms] + terms

    def _defined_constants(self, reader: Reader) -> Iterator[tuple[str, int | Symbol]]:
        used = Texts.joined([Texts(*facts.constants) for facts in self._plain])
        for name in used.dictionary(in_order=False)[0].strings():
            if self._rules.constant(name) is not None:
                try:
                    yield name, reader.value(clingo.Function(name))
                except OutsideError:
                    self._compound_constant = f"the constant `{name}` is a compound term"

    def _policy(self, needs_atoms: bool) -> Policy:
        rules, everything = self._rules, self._compound_constant
        if self._job.engines.limits.grounder == "clingo":
            everything = "clingo's grounder was asked for"
        if self._shows_everything and any(one.name.startswith(SHOWN) for one in self._shown):
            everything = "terms are shown besides every atom"
        subjective = "every atom is shown" if self._shows_everything else None
        uncertain = "a subjective literal binds a recursion" if rules.binds_recursively else None
        if rules.semantics == "s16" and any(one.is_bridge for one in self._statements):
            subjective = uncertain = "s16 counts the instances that clingo's grounder finds"
        return Policy(everything, uncertain, subjective, needs_atoms)

    def evaluate(self, needs_atoms: bool) -> None:
        job, fed = self._job, self._fed
        optional = dict.fromkeys(one.table for one in fed.values() if one.optional is not None)
        given = Uncertainty(
            {signature for signature, facts in fed.items() if facts.unknown is not None},
            [{name for name, facts in fed.items() if facts.table == table} for table in optional],
        )
        if self._compound_constant:
            place = Place(self._rules.sources[0], 0, "(the facts)")
            self._statements.append(Statement(place, set(self._in_files)))
        self._division: Division = divide(self._statements, given, self._policy(needs_atoms))
        for signature, facts in fed.items():
            job.engines.progress(f"encoding {facts.signature}")
            ground = None if signature in self._division.monotone else self._ground
            reserve = self._reserving(f"The predicate `{facts.signature}`")
            self._extents[signature] = self._inputs.table(facts, ground, reserve)
        self._facts = {
            signature: Relation.union(parts, signature.arity, self._reserving("The facts"))
            for signature, parts in self._inputs.plain_facts().items()
        }
        by_rules = {name for stratum in self._division.strata for name in stratum.predicates}
        self._extents |= {
            n: Extent(rows, rows) for n, rows in self._facts.items() if n not in by_rules
        }
        devices = Devices(job.context.device, job.settings.threads)
        engine = Engine(
            devices,
            self._inputs.values,
            job.memory,
            job.context,
            job.engines.progress,
            self._warnings,
        )
        Datalog(engine, self._division, self._extents, self._facts, self._ground).run()

    def sums_cancel(self) -> bool:
        """Whether a bound may add up weights of both signs, which two fixpoints cannot settle."""
        if not any(bound.column for bound in self._job.settings.bounds.values()):
            return False
        monotone = [self._extents[one] for one in self._shown if one in self._division.monotone]
        if not monotone:
            return False
        from ..logic.columns import feeds_of

        # A weight can also come from a table that the result's key leads to.
        columns = (column for feed in feeds_of(self._job.tables) for column in feed.columns)
        relations = [extent.upper for extent in monotone]
        return any(one.ends(at)[0] < 0 for one in relations for at in range(one.arity)) or any(
            column.ends and column.ends[0] < 0 for column in columns
        )

    def require_32_bits_for_clingo(self) -> None:
        if not self._division.for_clingo:
            return
        is_symbol = self._inputs.values.is_symbol
        wide = [
            (signature, index)
            for signature in self._read_by_clingo()
            for index, column in enumerate(self._extents[signature].upper.columns)
            if column.itemsize == 8
            and ((column != column.astype(np.int32)) & ~is_symbol(column)).any()
        ]
        if wide or self._job.tables or self._rules.has_wide_integers:
            from ..logic.widths import require_32_bits  # Arrow's compute functions import slowly

            require_32_bits(self._rules, self._job.tables, self._on_clingo(), wide)

    def _on_clingo(self) -> Callable[[Source, int], bool]:
        def start(source: Source, offset: int) -> tuple[int, int]:
            return id(source), statement_around(source.skeleton, offset)[0]

        written = (one for one in self._division.for_clingo if one.spans and not one.is_bridge)
        starts = {start(one.place.source, one.place.offset) for one in written}
        return lambda source, offset: start(source, offset) in starts

    def _read_by_clingo(self) -> list[Signature]:
        theirs = self._division.for_clingo
        bridges = {head for one in theirs if one.is_bridge for head in one.heads}
        mentioned = {signature for one in theirs for signature in (*one.reads, *one.heads)}
        return sorted((mentioned - bridges) & self._extents.keys())

    def finish(self) -> GroundProgram:
        job, theirs = self._job, self._division.for_clingo
        elsewhere = {head for statement in theirs for head in statement.heads}
        if self._shows_everything:
            elsewhere.update(self._read_by_clingo())
        shown = [
            self._columns(one)
            for one in self._shown
            if one in self._extents and one not in elsewhere
        ]
        shown = [one for one in shown if one.relation.rows or one.signature in self._tables]
        blanks = self._inputs.unknowns if job.watch_blanks else []
        watched = [one.atoms.ravel() for one in (*shown, *blanks) if one.atoms.strides != (0,)]
        watched = np.concatenate([np.empty(0, np.int32), *watched])
        part = ColumnarPart(self._ground.words(), self._ground.last_atom, watched[watched > FACT])
        defined = [one for one, extent in self._extents.items() if extent.upper.rows] + job.offered
        job.engines.progress("joining the ground rules")
        if theirs:
            flat = self._ground_the_rest(
                part, [one for one in self._shown if one in elsewhere], defined
            )
        else:
            flat = flatten(part, self._rules.semantics)
        for warning in (*self._undefined(defined), *self._warnings):
            job.warn(warning)

        def renamed(atoms: Atoms) -> Atoms:
            if atoms.strides == (0,):
                return atoms
            return np.where(atoms > FACT, flat.renamed[np.maximum(atoms, 0)], atoms)

        return GroundProgram(
            flat.program,
            flat.named,
            [one._replace(atoms=renamed(one.atoms)) for one in shown],
            list(self._tables),
            flat.bridges if self._shows_everything else None,
            [one._replace(atoms=renamed(one.atoms)) for one in blanks],
        )

    def _columns(self, predicate: Signature) -> ShownColumns:
        signature = predicate._replace(name=predicate.name.removeprefix(SHOWN))
        extent, reserve = self._extents[predicate], self._reserving(f"The result `{signature}`")
        rows, atoms = extent.upper.sorted(reserve), extent.atoms(reserve)
        return ShownColumns(signature, rows, atoms, self._inputs.values, self._job.memory)

    def _ground_the_rest(
        self, part: ColumnarPart, shown: Sequence[Signature], defined: list[Signature]
    ) -> Flat:
        job, theirs = self._job, self._division.for_clingo
        texts = [facts.rest.copy() for facts in self._plain]
        kept = set(theirs)
        own = [span for one in self._statements if one not in kept for span in one.spans]
        for file, start, end in (*own, *self._read.dropped):
            text = texts[file][start:end]
            text[text != ord("\n")] = ord(" ")
        if self._compound_constant:
            for text, file, facts in zip(texts, self._rules.rewritten, self._plain, strict=True):
                whole = np.frombuffer(file.text.encode(), np.uint8)
                text[whole != facts.rest] = whole[whole != facts.rest]
        grounder = Grounder(self._rules, [text.tobytes().decode() for text in texts])
        for statement in theirs:
            grounder.add(statement.text)
            if statement.reason and not statement.is_bridge:
                place = statement.place
                job.context.trace(JoinRow.of_clingo(place.text, str(place), statement.reason))
        for signature in self._read_by_clingo():
            if not (self._compound_constant and signature in self._in_files):
                grounder.add(self._as_text(signature))
        hidden = (one for one in self._read.declared if one.name.startswith(HIDDEN))
        grounder.add("".join(f"#defined {signature}." for signature in hidden))
        if not self._shows_everything:
            named = (f"#show {one}." for one in shown if not one.name.startswith(SHOWN))
            grounder.add(f"#defined {LINK}/1. #show {LINK}/1. {''.join(named)}")
        suspects = self._on_clingo()
        flat = grounder.ground(
            part, job.tick(lambda: likeliest_to_grow(self._rules.sources, suspects))
        )
        defined += [signature for signature, has_atoms in grounder.signatures.items() if has_atoms]
        self._warnings |= dict.fromkeys(grounder.diagnostics.warnings(_visible(defined)))
        return flat

    def _as_text(self, signature: Signature) -> str:
        """Facts, and for each uncertain atom an external that stands for it."""
        lower, upper, open_rows = self._extents[signature]
        name, facts = signature.name, self._inputs.values.facts
        size = _CLINGO_BYTES_PER_CELL * upper.rows * (1 + signature.arity)
        self._job.memory.reserve(size, f"`{signature}`, as facts for clingo's grounder,")
        text = f"#defined {signature}. {facts(name, lower.columns, lower.rows)}"
        if open_rows is None or not open_rows.rows:
            return text
        numbered, terms = f"{HIDDEN}open_{name.replace('-', 'N')}", variables(signature.arity)
        row, link = atom_text(numbered, [*terms, "N"]), f"{LINK}(N)"
        return (
            f"{text}{facts(numbered, open_rows.columns, open_rows.rows)}"
            f"#external {link} : {row}. {atom_text(name, terms)} :- {row}, {link}."
        )

    def _undefined(self, defined: Collection[Signature]) -> Iterator[str]:
        known = self._derived | self._read.declared | {one.signature for one in self._job.facts}
        theirs = set(self._division.for_clingo)
        uses: list[Mapping[Signature, Place]] = [self._read.shows]
        uses += [one.reads for one in self._statements if one.spans and one not in theirs]
        for signature, place in (use for some in uses for use in some.items()):
            if signature not in known and not signature.name.startswith(HIDDEN):
                yield f"{place}: {undefined_predicate(signature, _visible(defined))}"

    def _reserving(self, what: str) -> Reserve:
        return lambda size: self._job.memory.reserve(size, what)


def _visible(signatures: Collection[Signature]) -> list[Signature]:
    return [one for one in signatures if not one.name.startswith((HIDDEN, SHOWN))]
