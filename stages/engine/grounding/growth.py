"""Finds the rule to blame when clingo's grounder, which does not say, runs out of memory."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence

from ..language.predicates import predicates_in, reach
from ..language.safety import VARIABLE
from ..language.source import Source
from ..language.subjective import statement_spans

_BUILDS_TERMS = re.compile(r"\([^()]*(?:[-+*(]|\.\.)|=")


def likeliest_to_grow(
    sources: Sequence[Source], is_suspect: Callable[[Source, int], bool] | None = None
) -> tuple[Source, int] | str:
    """A recursion that builds new terms, or else the rule with the most variables and intervals."""
    rules, supporters = [], defaultdict(set)
    for source in sources:
        for start, end in statement_spans(source.skeleton):
            text = source.skeleton[start:end]
            offset = end - len(text.lstrip())
            size = len(set(VARIABLE.findall(text))) + text.count("..")
            if size and (is_suspect is None or is_suspect(source, offset)):
                head, _, body = text.partition(":-")
                rules.append((source, offset, size, text, predicates_in(head), predicates_in(body)))
                for name in rules[-1][4]:
                    supporters[name] |= rules[-1][5]
    scored = [
        (
            (bool(heads & reach(body, supporters) and _BUILDS_TERMS.search(text)), size),
            source,
            offset,
        )
        for source, offset, size, text, heads, body in rules
    ]
    return max(scored, key=lambda one: one[0])[1:] if scored else "The program"
