"""The native reader of plain facts means by a text what clingo does, however it is damaged."""

import re

import clingo
import pytest

from kenflow.schemas.errors import InputError
from support.fuzzing import assert_survives, mutant, words
from support.solving import solve

FACTS = [
    b'p(1, a, "x"). p(-20, b_\'C, "q\\"\\\\.\\n"). q. -r(_s).\n p(0,a,"").',
    b"a. b(1;2). c(f(1)). d(1..2). e((1,2)). g(-h). i(#inf). j( 1 ,\n2 ) . k :- a.",
    b'% p(1).\np(2). %* p(3). *% p("%*"). p(4). #const n = 5. p(n). #external z. [true] y.',
]
WORDS = words(b". .. , ( ) () - -- _ ' 0 00 -0 0x1 1a a1 A not ; :- % %* *% [ ] #sup \\n")
# kenflow's integers are wider than clingo's, it forgives a byte order mark, and ranges can be long.
BEYOND_CLINGO = re.compile(rb"\d{4}|\xef\xbb\xbf|\xff|\x00|\r")


def clingos_models(text):
    """None if it refuses the text."""
    control = clingo.Control(["0"], logger=lambda _code, _message: None)
    try:
        control.add(text)
        control.ground([("base", [])])
    except (RuntimeError, UnicodeError):
        return None
    with control.solve(yield_=True) as models:
        return [{str(atom) for atom in model.symbols(shown=True)} for model in models]


def test_against_clingo():
    def attempt(content):
        if BEYOND_CLINGO.search(content) or not content.isascii() or len(content) > 500:
            return
        models = clingos_models(content.decode())
        if models is None:
            with pytest.raises(InputError) as refusal:
                solve(content)
            raise refusal.value
        try:
            views = solve(content).views
        except InputError as error:
            raise AssertionError(f"clingo takes this: {error}") from None
        known = set.intersection(*models) if models else set()
        assert views == [(sorted(known), sorted(set.union(*models) - known)) for _ in models[:1]]

    assert_survives(attempt, lambda seed: mutant(seed, FACTS, WORDS))
