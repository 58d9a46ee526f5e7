"""Writes formulas as polynomial constraints for z3, with the meaning that `calculate` gives them.

What no polynomial can say, such as `@ln`, becomes a variable that `lemmas.py` holds in.
"""

from fractions import Fraction
from typing import NamedTuple

from ..core.formulas import AND, RELATIONS, Blank, Formula, Quantity, parts_of
from ..core.numbers import Number, Range
from ..language.arithmetic import EXACT_POWER, EXACT_QUOTIENT
from .lemmas import Curve, Lookup, numeral

_GREATEST_ROOT, _GREATEST_POWER = 4, 12


class Term(NamedTuple):
    """A value in SMT-LIB text."""

    text: str
    is_integer: bool = False
    """Whether its sort is Int."""
    defined: str = "true"
    """The condition that it has a value."""
    number: Number | None = None
    """Its value, if that is fixed."""


def within(name: str, range_: Range) -> str:
    """Returns the condition that a term lies in a range."""
    low, high, is_low_strict, is_high_strict = range_
    above = "true" if low is None else f"({'>' if is_low_strict else '>='} {name} {numeral(low)})"
    below = "" if high is None else f"({'<' if is_high_strict else '<='} {name} {numeral(high)})"
    return f"(and {above} {below})"


class Encoding:
    """The declarations and definitions of some formulas. It grows as more are asked for."""

    def __init__(self) -> None:
        self.premises: list[str] = []
        self.sorts: dict[str, str] = {}
        self.conditions: list[str] = []
        """The premises again, as conditions on the names in `sorts`, for use under a quantifier."""
        self.blanks: dict[Blank, str] = {}
        self.loose: list[Curve | Lookup] = []
        """The values that the premises do not yet fix."""
        self.is_linear = True
        self._terms: dict[Quantity, Term] = {}

    def term(self, quantity: Quantity) -> Term:
        """The text of a test is a condition."""
        if isinstance(quantity, bool):
            return Term(str(quantity).lower())
        if isinstance(quantity, int | Fraction):
            return Term(numeral(quantity), isinstance(quantity, int), number=quantity)
        for part in () if quantity in self._terms else parts_of([quantity]):
            if part not in self._terms:
                is_blank = isinstance(part, Blank)
                self._terms[part] = self._blank(part) if is_blank else self._formula(part)
        return self._terms[quantity]

    def require(self, condition: str) -> None:
        self.premises.append(f"(assert {condition})")
        self.conditions.append(condition)

    def _variable(self, sort: str = "Real") -> str:
        name = f"v{len(self.premises)}"
        self.premises.append(f"(declare-const {name} {sort})")
        self.sorts[name] = sort
        return name

    def _named(self, text: str, sort: str) -> str:
        name = f"v{len(self.premises)}"
        value = f"(to_real {text})" if sort == "Real" else text
        self.premises.append(f"(define-fun {name} () {sort} {value})")
        self.sorts[name] = sort
        self.conditions.append(f"(= {name} {value})")
        return name

    def _blank(self, blank: Blank) -> Term:
        self.blanks[blank] = name = self._variable("Int" if blank.is_whole else "Real")
        self.require(within(name, blank.range))
        return Term(name, blank.is_whole)

    def _formula(self, formula: Formula) -> Term:
        sign, operands = formula.sign, [self.term(operand) for operand in formula.operands]
        conditions = [operand.defined for operand in operands]
        if sign == AND or sign in RELATIONS:
            relation = "distinct" if sign == "!=" else sign
            holds = f"({relation} {operands[0].text} {operands[1].text})"
            return Term(self._named(f"(and {holds} {' '.join(conditions)})", "Bool"))
        result = self._operation(sign, operands)
        needed = [text for text in dict.fromkeys([*conditions, result.defined]) if text != "true"]
        defined = self._named(f"(and {' '.join(needed)})", "Bool") if needed else "true"
        name = self._named(result.text, "Int" if result.is_integer else "Real")
        return Term(name, result.is_integer, defined)

    def _operation(self, sign: str, operands: list[Term]) -> Term:
        """The result's `defined` takes for granted that the operands are."""
        left, right = operands[0], operands[-1]
        x, y, are_integers = left.text, right.text, left.is_integer and right.is_integer
        match sign:
            case "+" | "-":
                return Term(f"({sign} {x} {y if operands[1:] else ''})", are_integers)
            case "*":
                return self._product(left, right)
            case "|":
                return Term(f"(ite (< {x} 0) (- {x}) {x})", are_integers)
            case "@min" | "@max":
                return Term(
                    f"(ite ({'<' if sign == '@min' else '>'} {x} {y}) {x} {y})", are_integers
                )
            case "/." | "/" | "\\":
                return self._quotient(sign, left, right)
            case "@round" if (
                left.is_integer and isinstance(right.number, int) and 0 <= right.number <= 999
            ):
                return Term(x, True)
            case "@round" if isinstance(right.number, int) and abs(right.number) <= 999:
                unit = Fraction(10) ** -right.number
                half = f"(ite (< {x} 0) (- 0.5) 0.5)"
                units = self._truncated(f"(+ (* {numeral(1 / unit)} {x}) {half})")
                return Term(f"(* {numeral(unit)} {units})", unit.denominator == 1)
            case "@sqrt":
                return self._fixed_power(left, Fraction(1, 2))
            case "@ln":
                return Term(self._curve(sign, x), defined=f"(> {x} 0)")
            case "@exp":
                return Term(self._curve(sign, x))
            case "**.":
                return self._power(left, right)
            case "**":
                return self._clingo_power(left, right)
            case "~":
                return Term(f"(- (- {x}) 1)", are_integers, self._is_whole(left))
        value, defined = self._variable(), self._variable("Bool")
        self.loose.append(Lookup(sign, (x, y), value, defined))
        return Term(value, defined=defined)

    def _product(self, left: Term, right: Term) -> Term:
        self.is_linear &= left.number is not None or right.number is not None
        return Term(f"(* {left.text} {right.text})", left.is_integer and right.is_integer)

    def _quotient(self, sign: str, left: Term, right: Term) -> Term:
        if right.number:
            ratio, defined = f"(* {numeral(1 / Fraction(right.number))} {left.text})", "true"
        else:
            ratio, defined = self._variable(), f"(distinct {right.text} 0)"
            self.require(f"(=> {defined} (= {self._product(Term(ratio), right).text} {left.text}))")
        if sign == EXACT_QUOTIENT:
            return Term(ratio, defined=defined)
        whole = Term(self._truncated(ratio), True, defined)
        if sign == "/":
            return whole
        rest = f"(- {left.text} {self._product(whole, right).text})"
        return Term(rest, left.is_integer and right.is_integer, defined)

    def _truncated(self, x: str) -> str:
        whole = self._variable("Int")
        down = f"(and (<= {whole} {x}) (< {x} (+ {whole} 1)))"
        self.require(f"(ite (< {x} 0) (and (< (- {whole} 1) {x}) (<= {x} {whole})) {down})")
        return whole

    def _is_whole(self, term: Term) -> str:
        if term.is_integer or term.number is not None:
            return str(term.is_integer).lower()
        return f"(= {term.text} {self._truncated(term.text)})"

    def _clingo_power(self, base: Term, exponent: Term) -> Term:
        """Between whole numbers, a negative exponent gives 0."""
        exact, y = self._power(base, exponent), exponent.text
        if exponent.number is not None and exponent.number >= 0:
            return exact
        are_whole = f"(and {self._is_whole(base)} {self._is_whole(exponent)})"
        value = f"(ite (and {are_whole} (< {y} 0)) 0.0 (to_real {exact.text}))"
        return Term(value, defined=exact.defined)

    def _power(self, base: Term, exponent: Term) -> Term:
        if exponent.number is not None:
            return self._fixed_power(base, exponent.number)
        x, y = base.text, exponent.text
        if base.number is not None and abs(base.number) in (0, 1):
            size = "1.0"
        elif base.number is not None:
            size = self._curve(EXACT_POWER, y, base=abs(base.number))
        else:
            logarithm = Term(self._curve("@ln", self._operation("|", [base]).text))
            size = self._curve("@exp", self._product(exponent, logarithm).text)
        if base.number is not None and base.number > 0:
            return Term(size)
        is_even = self._is_whole(Term(f"(* 0.5 {y})"))
        signed = f"(ite (or (> {x} 0) {is_even}) {size} (- {size}))"
        value = self._named(f"(ite (= {x} 0) (ite (= {y} 0) 1.0 0.0) {signed})", "Real")
        defined = f"(or (> {x} 0) (ite (= {x} 0) (>= {y} 0) {self._is_whole(exponent)}))"
        self.loose.append(Lookup(EXACT_POWER, (x, y), value, self._named(defined, "Bool")))
        return Term(value, defined=defined)

    def _fixed_power(self, base: Term, exponent: Number) -> Term:
        x, (times, degree) = base.text, exponent.as_integer_ratio()
        relations = ("distinct", "") if degree == 1 else (">", ">=")
        defined = f"({relation} {x} 0)" if (relation := relations[times >= 0]) else "true"
        if degree > _GREATEST_ROOT or abs(times) > _GREATEST_POWER:
            size = self._curve(EXACT_POWER, self._operation("|", [base]).text, exponent=exponent)
            signed = f"(ite (< {x} 0) (- {size}) {size})" if times % 2 else size
            return Term(f"(ite (= {x} 0) 0.0 {signed})", defined=defined)
        root = base
        if degree > 1:
            root = Term(self._variable())
            self.require(f"(>= {root.text} 0)")
            self.require(f"(=> (>= {x} 0) (= {x} {self._fixed_power(root, degree).text}))")
        power = self.term(1)
        for _ in range(abs(times)):
            power = self._product(power, root)
        if times < 0:
            power = self._quotient(EXACT_QUOTIENT, self.term(1), power)
        return Term(power.text, power.is_integer, defined)

    def _curve(
        self, sign: str, x: str, base: Number | None = None, exponent: Number | None = None
    ) -> str:
        curve = Curve(sign, base, exponent, self._named(x, "Real"), self._variable())
        others = [other for other in self.loose if isinstance(other, Curve)]
        self.require(curve.first_lemma(others))
        self.loose.append(curve)
        return curve.value
