"""Explains an atom or a view's row of a stored run: reads the question, and picks the stages."""

import contextlib
import sys
import threading
from collections.abc import Iterator, Sequence

from ...schemas.errors import InputError, suggest
from ..base.context import Reporter
from ..base.waiting import interruptibly
from ..engine.core.names import HIDDEN
from ..engine.language.constants import read_value
from ..engine.language.enclosures import UnsettledError
from ..engine.language.values import Value, signature_of, spell
from ..store.solves import StoredSolve
from .errors import CannotExplainError
from .explained_stage import ExplainedStage, Explanation
from .stage_names import in_users_names, made_up_names


def explain(
    solves: Sequence[StoredSolve], atom: str | None, world_view: int | None, reporter: Reporter
) -> list[Explanation]:
    """Returns an explanation for each stage that knows the atom, and its first few world views."""
    # Grounding recurses once for each layer of predicates, and there can be thousands.
    stack, limit = threading.stack_size(2**29), sys.getrecursionlimit()
    sys.setrecursionlimit(200_000)
    try:
        return interruptibly(lambda: _in_stage_names(solves, atom, world_view, reporter))
    finally:
        threading.stack_size(stack)
        sys.setrecursionlimit(limit)


def _in_stage_names(
    solves: Sequence[StoredSolve], text: str | None, world_view: int | None, reporter: Reporter
) -> list[Explanation]:
    names = {solve.stage: made_up_names(solve) for solve in solves}
    found = _explain(solves, text, world_view, reporter)
    return [
        in_users_names(own, names[own["stage"]]) if names[own["stage"]] else own for own in found
    ]


def _explain(
    solves: Sequence[StoredSolve], text: str | None, world_view: int | None, reporter: Reporter
) -> list[Explanation]:
    views = [view for solve in solves for view in _views_of(solve)]
    if views and text is not None and (found := _of_rows(solves, text, world_view, reporter)):
        return found
    if not (with_rules := [own for own in solves if not all(s.sql for s in own.sources())]):
        raise _no_view(solves[0], text, views)
    wanted = None if text is None else _read_atom(text)
    subject = "why there is no world view" if wanted is None else spell(wanted)
    with _giving_up_on(subject, "an atom below it"), contextlib.ExitStack() as stack:
        stages = [stack.enter_context(_opened(solve, reporter)) for solve in with_rules]
        nearness = [0 if wanted is None else stage.nearness(wanted) for stage in stages]
        chosen = [s for s, n in zip(stages, nearness, strict=True) if n == max(nearness) > 0]
        chosen = chosen or [stage for stage in stages if not stage.world_views()]
        if not chosen:
            raise _nothing_to_explain(stages, wanted, views)
        return [found for stage in chosen for found in stage.explain(wanted, world_view)]


def _views_of(solve: StoredSolve) -> list[str]:
    """Returns the views whose tables it published."""
    names = (name for source in solve.sources() if source.sql for name in source.sql.view_names)
    return [name for name in names if name in solve.results]


def _opened(
    solve: StoredSolve, reporter: Reporter
) -> contextlib.AbstractContextManager[ExplainedStage]:
    if not any(source.sql for source in solve.sources()):
        return contextlib.nullcontext(ExplainedStage(solve, reporter))
    from .queries.query_stage import query_stage  # rules alone need neither sqlglot nor DuckDB

    return query_stage(solve, None, reporter)


def _of_rows(
    solves: Sequence[StoredSolve], text: str, world_view: int | None, reporter: Reporter
) -> list[Explanation]:
    """Explains a row in each stage that has the view which the question names."""
    from .queries.asked_rows import read_question, view_named
    from .queries.query_stage import query_stage

    found = []
    for solve in solves:
        if named := view_named(text, _views_of(solve)):
            asked = read_question(*named, solve.results[named[0]])
            with (
                _giving_up_on(str(asked), "a row of a view that it reads"),
                query_stage(solve, asked, reporter) as stage,
            ):
                found += stage.explain_row(world_view)
    return found


@contextlib.contextmanager
def _giving_up_on(subject: str, instead: str) -> Iterator[None]:
    try:
        yield
    except (CannotExplainError, UnsettledError) as obstacle:
        raise CannotExplainError(
            f"kenflow cannot explain {subject}: {obstacle}.\n"
            f"Ask about {instead}, or check the run with `kenflow verify`."
        ) from None


def _no_view(solve: StoredSolve, text: str | None, views: Sequence[str]) -> InputError:
    if solve.error and not views:
        return InputError(
            f"`{solve.stage}` failed in run {solve.run_id}, with no answer:\n{solve.error}"
        )
    if text is None:
        return InputError(f'Name a row of a view: kenflow explain "{views[0]}(…)".')
    name = text.partition("(")[0].strip().partition(" ")[0]
    return InputError(f"Run {solve.run_id} has no view `{name}`. {suggest(name, views, 'views')}")


def _read_atom(text: str) -> Value:
    value = read_value(text.strip().removesuffix("."))
    if value is None or HIDDEN in text:
        raise InputError(
            f"`{text}` is not a ground atom. Write it as in the rules, with text in double quotes "
            """and the whole in single quotes for the shell: 'eligible("Ann")'."""
        )
    return value


def _nothing_to_explain(
    stages: Sequence[ExplainedStage], wanted: Value | None, views: Sequence[str]
) -> InputError:
    run = f"Run {stages[0].solve.run_id}"
    if wanted is None:
        return InputError(f"{run} has a world view, so name an atom: kenflow explain 'p(1)'.")
    names = [str(signature) for stage in stages for signature in stage.signatures()]
    asked = str(signature_of(wanted)) if isinstance(wanted, tuple) else spell(wanted)
    hint = suggest(asked, dict.fromkeys([*names, *views]), "predicates")
    return InputError(f"{run} has no predicate `{asked}`. {hint}")
