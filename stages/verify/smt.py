"""Asks z3 whether some filling of the blanks makes some formulas true.

Of a logarithm or an irrational power, z3 learns only enclosures at some points, and which way it
runs between them. So its "no" is a proof. Its "yes" is one only once the filling has been tried.
"""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

import z3

from .arithmetic import POWER, Number
from .enclosures import (
    DIGITS,
    Enclosure,
    Filling,
    VagueError,
    enclose,
    holds_at_a_crossing,
    truth_of,
    worked_out,
)
from .formulas import AND, Formula, Open, Unknown
from .smt_text import Script, numeral

_STEPS = 3_000_000
"""z3's own measure of work, which is the same on every machine."""
_MILLISECONDS = 60_000  # for the few loops in z3 that do not count their steps
_WAYS = ("(check-sat)", "(check-sat-using default)", "(check-sat-using qfnra-nlsat)")
_PRODUCT_OF_PARTS = re.compile(r"\(\* v\d+ v\d+\)")
_FEW_PRODUCTS = 8
_MOST_ROUNDS = 60
_LEMMA_DIGITS = 18
_SHIFTS = (Fraction(1, 10**9), Fraction(1, 1000), Fraction(1, 4))


class Solver:
    """Holds one z3 context, and the answer to each text so far."""

    def __init__(self) -> None:
        self._context = z3.Context()
        self._answers: dict[object, bool | None] = {}
        self._run(f"(set-option :rlimit {_STEPS})(set-option :timeout {_MILLISECONDS})")

    def _run(self, commands: str) -> str:
        return z3.Z3_eval_smtlib2_string(self._context.ref(), commands)

    def is_satisfiable(self, truths: Sequence[Formula]) -> bool | None:
        """Returns None if that could not be settled."""
        script = Script(truths)
        key = (
            script.text,
            *((part.sign, *map(script.term, part.operands)) for part in script.opaque),
        )
        if key not in self._answers:
            whole = Formula(AND, tuple(truths))
            answer = (
                self._by_enclosures(script, whole) if script.opaque else self._check(script.text)[0]
            )
            self._answers[key] = answer
        return self._answers[key]

    def _check(self, text: str, names: Sequence[str] = ()) -> tuple[bool | None, list[Any]]:
        """Returns the answer, and the values of some names in a model."""
        ways = _WAYS[: 2 if " Int)" in text or "_int" in text else 3]
        # On a polynomial of high degree, the first way does not count its steps.
        is_steep = len(ways) == 3 and len(_PRODUCT_OF_PARTS.findall(text)) > _FEW_PRODUCTS
        for way in ways[:: -1 if is_steep else 1]:
            self._run("(push)")
            try:
                answer = {"sat": True, "unsat": False}.get(self._run(text + way).strip())
                if answer is not None:
                    return answer, [self._value(name) for name in names if answer]
            except z3.Z3Exception:  # as when it runs out of steps while it simplifies
                continue
            finally:
                self._run("(pop)")
        return None, []

    def _value(self, name: str) -> Number | bool:
        text = self._run(f"(eval {name} :completion true)").strip()
        if text in ("true", "false"):
            return text == "true"
        if "root-obj" in text:
            text = self._run(f"(simplify {text} :pp.decimal true :pp.decimal_precision 30)")
        top, bottom, *_ = *map(Fraction, re.findall(r"[\d.]+", text)), 1, 1
        return top / bottom * (-1 if "-" in text else 1)

    def _by_enclosures(self, script: Script, whole: Formula) -> bool | None:
        lemmas: dict[str, None] = {}
        for filling in _corners(script.variables):
            if truth_of(whole, filling, DIGITS[:1]):
                return True
            lemmas |= dict.fromkeys(_lemmas_at(script, filling))
        asked = [*script.variables, *script.opaque]
        asked += [x for part in script.opaque for x in part.operands if isinstance(x, Open)]
        for _ in range(_MOST_ROUNDS):
            text = script.text + "".join(lemmas)
            answer, values = self._check(text, [script.names[part] for part in asked])
            if not answer:
                return answer
            model = dict(zip(asked, values, strict=True))
            if any(truth_of(whole, near, DIGITS[:1]) for near in _around(model, script.variables)):
                return True
            crossings = _stretches(model, script.variables)
            if any(holds_at_a_crossing(whole, model, *stretch) for stretch in crossings):
                return True
            known = len(lemmas)
            for part in script.opaque:
                point = [model.get(operand, operand) for operand in part.operands]
                for operands in (point, *_inverses(part, point, model[part])):
                    lemmas[_lemma(script, part, operands)] = None
            if len(lemmas) == known:
                break
        return None


def _fits(blank: Unknown, number: Number) -> bool:
    low, high, is_low_strict, is_high_strict = blank.range
    return (
        (not blank.is_whole or number.denominator == 1)
        and (low is None or low < number or (low == number and not is_low_strict))
        and (high is None or number < high or (high == number and not is_high_strict))
    )


def _corners(variables: Sequence[Open]) -> Iterator[Filling]:
    """Yields a few fillings, each with every blank at an end of its range, or at 1."""
    choices = [
        [n for n in dict.fromkeys([*x.range[:2], 1]) if n is not None and _fits(x, n)]
        if isinstance(x, Unknown)
        else [True]
        for x in variables
    ]
    for values in itertools.islice(itertools.product(*choices), 27):
        yield dict(zip(variables, values, strict=True))


def _around(model: Filling, variables: Sequence[Open]) -> Iterator[Filling]:
    """z3's models lie on the edge of what it knows, so a true filling is often just beside one."""
    if all(_fits(x, model[x]) for x in variables if isinstance(x, Unknown)):
        yield model
        for blank in (x for x in variables if isinstance(x, Unknown)):
            for shift, sign in itertools.product(_SHIFTS, (1, -1)):
                step = shift * (abs(model[blank]) or 1)
                moved = model[blank] + sign * (math.ceil(step) if blank.is_whole else step)
                if _fits(blank, moved):
                    yield {**model, blank: moved}


def _stretches(model: Filling, variables: Sequence[Open]) -> Iterator[tuple[Unknown, Enclosure]]:
    """Yields short ranges around the model's value of each real blank."""
    blanks = [x for x in variables if isinstance(x, Unknown)]
    for blank, shift in itertools.product(blanks, _SHIFTS):
        step = shift * (abs(model[blank]) or 1)
        ends = model[blank] - step, model[blank] + step
        are_inside = all(_fits(x, model[x]) for x in blanks) and all(_fits(blank, n) for n in ends)
        if are_inside and not blank.is_whole:
            yield blank, ends


def _lemmas_at(script: Script, filling: Filling) -> Iterator[str]:
    try:
        found = worked_out(script.opaque, filling, _LEMMA_DIGITS)
    except VagueError:
        return
    for part in script.opaque:
        operands = [found[x] if isinstance(x, Open) else (x, x) for x in part.operands]
        for ends in zip(*operands, strict=True) if None not in operands else ():
            yield _lemma(script, part, ends)
        if _direction(part):  # where it is rational, and so can be equal to a threshold
            for number in (0, 1):
                yield _lemma(
                    script, part, [number if isinstance(x, Open) else x for x in part.operands]
                )


def _direction(part: Formula) -> int:
    """Returns 1 or -1 if the part strictly rises or falls with its one open operand, or else 0."""
    match part.sign, part.operands:
        case "@ln" | "@exp", (Unknown() | Formula(),):
            return 1
        case "**.", (Unknown() | Formula(), Fraction() as exponent):
            return 1 if exponent > 0 else -1
        case "**.", (int() | Fraction() as base, Unknown() | Formula()) if base > 0:
            return (base > 1) - (base < 1)
    return 0


def _inverses(part: Formula, point: Sequence[Number], value: Number) -> Iterator[list[Number]]:
    """Yields operands on both sides of those at which the part has about this value."""
    if not _direction(part):
        return
    first, last = part.operands[0], part.operands[-1]
    try:
        if part.sign != POWER:
            near = math.exp(value) if part.sign == "@ln" else math.log(value)
        elif isinstance(first, Open):
            near = math.pow(value, 1 / last)
        else:
            near = math.log(value) / math.log(first)
    except (ValueError, OverflowError, ZeroDivisionError):
        return
    for factor in (1 - 1e-11, 1 + 1e-11) if math.isfinite(2 * near) else ():
        number = Fraction(f"{near * factor:.13g}")
        yield [
            number if isinstance(x, Open) else n for x, n in zip(part.operands, point, strict=True)
        ]


def _lemma(script: Script, part: Formula, operands: Sequence[Number]) -> str:
    """Says what the part is at these operands, and on which side of that it is elsewhere."""
    try:
        ends = enclose(part.sign, [(number, number) for number in operands], _LEMMA_DIGITS)
    except VagueError:
        return ""
    pairs = [
        f"{script.names[x]} {numeral(number)}"
        for x, number in zip(part.operands, operands, strict=True)
        if isinstance(x, Open)
    ]
    at = f"(and {script.defined(*part.operands)} {' '.join(f'(= {pair})' for pair in pairs)})"
    name, defined = script.names[part], script.defined(part)
    if ends is None:
        return f"(assert (=> {at} (not {defined})))"
    low, high = map(numeral, _shortened(*ends))
    lemma = f"(assert (=> {at} (and {defined} (<= {low} {name} {high}))))"
    if direction := _direction(part):
        above, below = (">", "<")[::direction]
        lemma += f"(assert (=> (and {defined} ({above} {pairs[0]})) (> {name} {low})))"
        lemma += f"(assert (=> (and {defined} ({below} {pairs[0]})) (< {name} {high})))"
    return lemma


def _shortened(low: Number, high: Number) -> tuple[Number, Number]:
    """Widens an enclosure whose ends have so many digits that they would slow z3 down."""
    unit = 10 ** (2 * _LEMMA_DIGITS)
    if max(low.denominator, high.denominator) <= unit**3:
        return low, high
    return Fraction(math.floor(low * unit), unit), Fraction(math.ceil(high * unit), unit)
