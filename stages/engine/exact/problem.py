"""Searches for fillings that give some tests the outcomes that are wanted."""

from collections.abc import Callable, Iterator, Sequence

from ..core.formulas import Formula, Quantity, blanks_in
from ..core.numbers import Number
from ..language.enclosures import UnsettledError
from .crossings import crossing
from .encoding import Encoding
from .fillings import Filling, Pattern, corners, neighbours, pattern_at
from .linear import Thresholds, any_filling
from .z3_session import LINEAR, POLYNOMIAL, Z3Session

MOST_PATTERNS = 4096
_MOST_REFINEMENTS = 60


def too_many_patterns(tests: Sequence[Formula]) -> UnsettledError:
    return UnsettledError(
        f"blanks link {len(tests):,} tests, which come out in over {MOST_PATTERNS:,} ways"
    )


class Problem:
    """Formulas as z3 sees them. What one question teaches about their functions is kept."""

    def __init__(self, session: Z3Session) -> None:
        self._session, self.encoding = session, Encoding()

    def filling_for(self, tests: Sequence[Formula], pattern: Pattern) -> Filling | None:
        """Returns a filling with just these outcomes, or None if there is none."""
        filling = any_filling(blanks_in(*tests))
        if thresholds := Thresholds.of(tests):
            if (total := thresholds.patterns().get(pattern)) is None:
                return None
            filling |= thresholds.sum.filling_near(total)
        for trial in (filling, *corners(filling, 2)):
            if pattern_at(tests, trial) == pattern:
                return trial
        found = self.search(tests, self.condition(tests, pattern), pattern.__eq__)
        return None if found is None else found[1]

    def more_patterns(
        self, tests: Sequence[Formula], known: Sequence[Pattern] = ()
    ) -> dict[Pattern, Filling]:
        """Returns all the other patterns that fillings give. No question may follow this one."""
        found: dict[Pattern, Filling] = {}
        seen = set(known)
        names = [self.encoding.term(test).text for test in tests]
        for pattern in known:
            self.encoding.require(f"(not {_all_of(names, pattern)})")
        while len(seen) < 2 ** len(tests) and (
            new := self.search(tests, "true", lambda pattern: pattern not in seen)
        ):
            pattern, found[pattern] = new
            seen.add(pattern)
            self.encoding.require(f"(not {_all_of(names, pattern)})")
            if len(seen) > MOST_PATTERNS:
                raise too_many_patterns(tests)
        return found

    def patterns_at_most(
        self, tests: Sequence[Formula], most: int, known: Sequence[Pattern] = ()
    ) -> list[Pattern]:
        """Returns, with little work, patterns among which are all the others that fillings give."""
        encoding, found = self.encoding, []
        names = [encoding.term(test).text for test in tests]
        for pattern in known:
            encoding.require(f"(not {_all_of(names, pattern)})")
        methods = LINEAR[:1] if encoding.is_linear else POLYNOMIAL[:2]
        while model := self._session.model(encoding.premises, "true", names, methods):
            found.append(tuple(model.values))
            encoding.require(f"(not {_all_of(names, found[-1])})")
            if len(found) > most:
                raise UnsettledError("its tests have too many outcomes")
        return found

    def guess_least(
        self, quantity: Quantity, tests: Sequence[Formula], pattern: Pattern
    ) -> Number | None:
        """Returns an unchecked guess at a quantity's infimum, where all is linear."""
        encoding, fits = self.encoding, self.condition(tests, pattern)
        term = encoding.term(quantity)
        if encoding.loose or not encoding.is_linear:
            return None
        return self._session.guess_least(
            encoding.premises, f"(and {fits} {term.defined})", term.text
        )

    def condition(self, tests: Sequence[Formula], pattern: Pattern) -> str:
        return _all_of([self.encoding.term(test).text for test in tests], pattern)

    def search(
        self, tests: Sequence[Formula], claim: str, is_wanted: Callable[[Pattern], bool]
    ) -> tuple[Pattern, Filling] | None:
        """Finds a filling under which a claim holds. `is_wanted` says the same of a pattern.

        z3's "none" is final. Its model is only a guess while some function is loosely held.
        """
        encoding = self.encoding
        names = [encoding.term(test).text for test in tests]
        terms = [*encoding.blanks.values(), *names]
        terms += [term for loose in encoding.loose for term in loose.terms]
        methods = LINEAR if encoding.is_linear else POLYNOMIAL
        for turn in range(_MOST_REFINEMENTS):
            if (model := self._session.model(encoding.premises, claim, terms, methods)) is None:
                return None
            values = iter(model.values)
            filling = {blank: next(values) for blank in encoding.blanks}
            guessed = tuple(next(values) for _ in tests)
            if not encoding.loose:
                if model.is_rational and pattern_at(tests, filling) not in (guessed, None):
                    raise UnsettledError("the exact solver gave a filling that does not fit")
                return guessed, filling
            for pattern, near in _around(tests, filling, turn):
                if pattern is not None and is_wanted(pattern):
                    return pattern, near
            guesses = [(loose, [next(values) for _ in loose.terms]) for loose in encoding.loose]
            lemmas = [loose.lemma_against(*guess) for loose, guess in guesses]
            if not any(lemmas):
                break
            encoding.require(f"(and {' '.join(filter(None, lemmas))})")
        raise UnsettledError("its two sides come too close to tell whether they meet")


def _all_of(names: list[str], pattern: Pattern) -> str:
    pairs = zip(names, pattern, strict=True)
    return f"(and true {' '.join(name if holds else f'(not {name})' for name, holds in pairs)})"


def _around(
    tests: Sequence[Formula], filling: Filling, turn: int
) -> Iterator[tuple[Pattern | None, Filling]]:
    """z3's guesses come up to a boundary from one side, so this looks a little beyond them."""
    yield pattern_at(tests, filling), filling
    for blank, near in neighbours(filling, turn // 2) if turn else ():
        yield pattern_at(tests, near), near
        if not blank.is_whole and (between := crossing(tests, filling, blank, near[blank])):
            yield between
