"""Compiles a program's `.sql` files into rules over keyed tables, which the engine then solves."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ...schemas.settings.outputs import OutputSettings
from ...schemas.settings.solve import SolveOptions
from ..engine.core.names import Signature
from ..engine.core.observer import Observer
from ..engine.language.source import Source, rules_in
from ..engine.language.sql.relations import Derived, Measured, Relation, View
from ..engine.language.sql.resolving import resolve
from ..engine.language.sql.walking import walk
from ..engine.language.tree import Declaration
from ..tables.description import snake_case
from ..tables.stored import AnyTable
from .certain.settling import settle_certain
from .data import Data
from .date_parts import settle_date_parts
from .glossary import Gloss
from .likes import settle_likes
from .lowering.lowering import Lowering
from .lowering.preparing import with_certain_conditions_first, with_lists_as_tables
from .lowering.publishing import export, publish
from .mixing import MixedCatalog
from .null_tests import settle_null_tests
from .passed_blanks import with_blanks_passed_round
from .results import PublishedView
from .shortcuts.narrowing import needed_rows
from .shortcuts.shortening import Shortcuts
from .untyped import with_types_found
from .view_bounds import ViewBound, bound_on_view


class Program(NamedTuple):
    """What the engine is given, and what is needed to speak of its answer in the queries' terms."""

    sources: list[Source]
    """Each `.sql` source now has statements."""
    tables: Mapping[str, AnyTable]
    """They have keys, and the derived ones are among them."""
    options: SolveOptions
    views: Sequence[PublishedView]
    glossary: Mapping[Signature, Gloss]
    faults: Mapping[Signature, str]
    """Shown predicates that must hold in no outcome, each with the error to give if it does."""
    plans: Sequence[View]
    """The views as they were written, before any rewriting."""
    data: Data
    bounds: Mapping[str, ViewBound]
    """The stage's bounds that are on views. `options` has them as bounds on these predicates."""


def compile_program(
    sources: Sequence[Source],
    tables: Mapping[str, AnyTable],
    options: SolveOptions,
    observer: Observer,
    parameters: Mapping[str, object] = {},
    *,
    shortcuts: bool = True,
    only_checks: bool = False,
    for_one_row: bool = False,
    questions: Callable[[Sequence[View], Data], list[View]] | None = None,
) -> Program:
    """Without `shortcuts`, every condition that rules can say is a rule.

    `for_one_row` suits the rules to `explain`, which grounds them from one row downwards.
    `questions` gives views to publish in place of the program's own, and suits the rules to `why`.
    If it `only_checks`, no `lowest` or `highest` is found, and the program is not to be solved.
    """
    rules = [source for source in sources if not source.sql]
    data = Data(tables, observer, rules)
    scripts = [source.sql for source in sources if source.sql]

    def resolved() -> tuple[MixedCatalog, list[View], list[str]]:
        catalog, warnings = MixedCatalog(sources, data, options, parameters), list[str]()
        return catalog, resolve(scripts, catalog, parameters, warnings.append), warnings

    catalog, plans, warnings = with_types_found(resolved, scripts, data)
    for warning in warnings:
        observer.warn(warning)
    if catalog.added:
        sources = [*_showing_all(sources), *catalog.added]
    names = {name for script in scripts for name in script.view_names}
    exported_plans = _read_by_rules(plans, rules)
    plans = [view for view in plans if view.name in names or view in exported_plans]
    data.require_underived(plans)
    if questions:
        asked = questions(plans, data)
        names, plans = {view.name for view in asked}, [*asked, *exported_plans]
    # A test for NULL may stand on either side of a window.
    views = settle_null_tests(with_blanks_passed_round(plans, data), data)
    views = with_blanks_passed_round(settle_date_parts(views, data), data)
    views = with_certain_conditions_first(views, data)
    quick = Shortcuts(data, shortcuts and not options.evidence)
    if _has_extremes(views):
        read_again = {view.name for view in exported_plans}
        read_again |= {bound.table for bound in options.bounds.values()}
        views = [
            view
            if view.name in read_again or not _has_extremes([view])
            else quick.taken(view, of_totals=False)
            for view in views
        ]
        views = _with_extremes_settled(views, sources, data, options, shortcuts, only_checks)
    lowering = Lowering(data, is_plain=not shortcuts)
    lowering.writer.is_for_one_row = for_one_row or bool(questions)
    read = _read_by_rules(views, rules)
    views = [view for view in views if view.name in names]
    short = [quick.taken(view) for view in views]
    bounded = [view for view in views if view.name in {b.table for b in options.bounds.values()}]
    is_publishing = not (read or bounded)
    ready = _ready([*short, *read, *bounded], data, shortcuts, is_publishing, bool(questions))
    published = [quick.marked(publish(lowering, view)) for view in ready[: len(short)]]
    exported = [
        export(lowering, view.relation, view.place, snake_case(view.name))
        for view in ready[len(short) :][: len(read)]
    ]
    bounds = {
        name: bound_on_view(lowering, view, name, options)
        for view in ready[len(short) + len(read) :]
        for name, bound in options.bounds.items()
        if bound.table == view.name
    }
    shown = [*(view.signature for view in published if view.signature), *lowering.faults]
    shown += [bound.signature for bound in bounds.values()]
    lowered = lowering.writer.sources(_showing_all(sources), shown, exported)
    needed = needed_rows(ready, data, is_weighed=False) if shortcuts and not rules else {}
    return Program(
        lowered,
        data.engine_tables(lowered, needed),
        _engine_options(options, published, rules, bounds),
        published,
        lowering.writer.glossary,
        lowering.faults,
        plans,
        data,
        bounds,
    )


def _ready(
    views: Sequence[View],
    data: Data,
    shortcuts: bool,
    publishing: bool = False,
    in_words: bool = False,
) -> list[View]:
    """Leaves only what rules can say."""
    views = settle_certain(
        settle_likes(views, data, in_words), data, shortcuts, publishing, in_words
    )
    return with_lists_as_tables(views, data)


def _has_extremes(views: Sequence[View]) -> bool:
    nodes = walk(*(view.relation for view in views))
    measures = (own for node in nodes if isinstance(node, Measured) for own in node.measures)
    return any(measure.function in ("lowest", "highest") for measure in measures)


def _with_extremes_settled(
    views: Sequence[View],
    sources: Sequence[Source],
    data: Data,
    options: SolveOptions,
    shortcuts: bool,
    only_checks: bool,
) -> list[View]:
    from .extremes.settling import settle_extremes  # most programs ask for none
    from .extremes.solving import Lowered, Solver
    from .shortcuts.tabulated.sums import tabulated_ends

    def lower(relations: Sequence[Relation]) -> Lowered:
        """The other files come along if these rows rest on them, or if they are evidence."""
        has_rules = options.evidence or any(isinstance(n, Derived) for n in walk(*relations))
        own = [source for source in sources if source.sql or has_rules]
        rules = [source for source in own if not source.sql]
        lowering, read = Lowering(data), _read_by_rules(views, rules)
        for view in (view for view in read if _has_extremes([view])):
            raise view.place.error(
                f"The rules read `{view.name}`, which has `lowest` or `highest`, and those must "
                "be found after the rules are solved.\nMove those rules to a later stage."
            )
        asked = [View("", relation, relation.place) for relation in relations]
        ready = _ready([*asked, *read], data, shortcuts)
        exported = [
            export(lowering, view.relation, view.place, snake_case(view.name)) for view in ready
        ]
        shown = exported[: len(asked)]
        lowered = lowering.writer.sources(own, [*shown, *lowering.faults], exported)
        own_options = _engine_options(options, [], rules, {})
        needed = needed_rows(ready, data, is_weighed=True) if shortcuts and not rules else {}
        tables = data.engine_tables(lowered, needed)
        return Lowered(lowered, tables, own_options, shown, lowering.faults)

    files = [source for source in sources if not source.sql]
    unread = {view.name for view in views} - {view.name for view in _read_by_rules(views, files)}
    unread -= {bound.table for bound in options.bounds.values()}
    solver = Solver(lower, options, data.observer, only_checks)
    is_quick = shortcuts and not options.evidence and not only_checks
    tabulate = tabulated_ends if is_quick else lambda *_: None
    return settle_extremes(views, data, solver, tabulate, unread if shortcuts else None)


def _read_by_rules(views: Sequence[View], rules: Sequence[Source]) -> list[View]:
    return [
        view
        for view in views
        if any(source.xlog or source.mentions(snake_case(view.name)) for source in rules)
    ]


def _showing_all(sources: Sequence[Source]) -> list[Source]:
    """Rules that have no `#show` go on showing all that they derive."""
    rules = [source for source in sources if not source.sql]
    if any(source.shown_signatures() for source in rules):
        return list(sources)

    def showing(source: Source) -> Source:
        heads = {
            signature: rule.place
            for rule in rules_in([source], facts=True)
            if not rule.directive or rule.directive == "#external"
            for head in rule.heads
            for signature in head.atom.signatures
        }
        shows = [Declaration("#show", place, signature) for signature, place in heads.items()]
        return dataclasses.replace(source, statements=source.statements + shows)

    return [source if source.sql else showing(source) for source in sources]


def _engine_options(
    options: SolveOptions,
    views: Sequence[PublishedView],
    rules: Sequence[Source],
    bounds: Mapping[str, ViewBound],
) -> SolveOptions:
    """A constant that only queries use is a parameter, and a view's columns have their names."""
    constants = {
        name: value
        for name, value in options.constants.items()
        if any(source.mentions(name) for source in rules)
    }
    outputs = dict(options.outputs)
    for view in views:
        outputs.pop(view.name, None)
        if view.signature and view.argument_names:
            outputs[view.signature.name] = OutputSettings.model_construct(
                columns=view.argument_names
            )
    outputs |= {bound.signature.name: bound.output for bound in bounds.values()}
    settings = options.bounds | {name: bound.settings for name, bound in bounds.items()}
    return options.model_copy(
        update={"constants": constants, "outputs": outputs, "bounds": settings}
    )
