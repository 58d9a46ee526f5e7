"""Writes formulas in SMT-LIB. Rows that pose the same problem get the same text."""

from collections.abc import Sequence
from fractions import Fraction

from .arithmetic import POWER, QUOTIENT, Number
from .formulas import AND, IF, NOT, OR, RELATIONS, Formula, Open, Unknown, is_variable, parts_of

_GREATEST_DEGREE = 64
_BITWISE = ("~", "&", "?", "^")
_OF_INTEGERS = ("+", "-", "*", "/", "\\", "|", "@min", "@max", IF, *_BITWISE, *RELATIONS)
_PLAIN = {"+": "+", "-": "-", "*": "*", AND: "and", OR: "or", NOT: "not"}


def numeral(number: Number) -> str:
    size = f"{abs(number.numerator)}.0"
    size = size if number.denominator == 1 else f"(/ {size} {number.denominator}.0)"
    return f"(- {size})" if number < 0 else size


class Script:
    """Asserts some truths. Each part has a name, and a partial one says when it is defined.

    z3 has no logarithm, so such an *opaque* part is a variable, of which `smt.py` tells it more.
    """

    def __init__(self, truths: Sequence[Formula]) -> None:
        self.names: dict[Open, str] = {}
        self.variables: list[Open] = []
        self.opaque: list[Formula] = []
        self._defined: dict[Open | Number, str] = {}
        self._lines: list[str] = []
        self._whole: set[Open] = set()
        """The parts that also have a name as integers, with which z3 does far better."""
        for part in parts_of(truths):
            self.names[part] = name = f"v{len(self.names)}"
            if isinstance(part, Unknown):
                self._declare(part, name)
            elif is_variable(part):
                self._lines.append(f"(declare-const {name} Bool)")
            else:
                self._define(part, name)
            self.variables += [part] * is_variable(part)
        self.text = "".join([*self._lines, *(f"(assert {self.names[x]})" for x in truths)])

    def term(self, quantity: Open | Number) -> str:
        return self.names[quantity] if isinstance(quantity, Open) else numeral(quantity)

    def defined(self, *quantities: Open | Number) -> str:
        return f"(and true {' '.join(self._defined[x] for x in quantities if x in self._defined)})"

    def _declare(self, blank: Unknown, name: str) -> None:
        if blank.is_whole:
            self._whole.add(blank)
            text = f"(declare-const i{name} Int)(define-fun {name} () Real (to_real i{name}))"
        else:
            text = f"(declare-const {name} Real)"
        low, high, is_low_strict, is_high_strict = blank.range
        if low is not None:
            text += f"(assert ({'>' if is_low_strict else '>='} {name} {numeral(low)}))"
        if high is not None:
            text += f"(assert ({'<' if is_high_strict else '<='} {name} {numeral(high)}))"
        self._lines.append(text)

    def _define(self, part: Formula, name: str) -> None:
        sign, terms = part.sign, list(map(self.term, part.operands))
        numbers = part.operands[sign == IF :]
        is_whole = sign in _OF_INTEGERS and all(
            isinstance(x, int) or x in self._whole for x in numbers
        )
        if is_whole := is_whole and (sign not in _BITWISE or _mask(part) is not None):
            terms[sign == IF :] = (
                f"i{self.names[x]}" if isinstance(x, Open) else numeral(x).replace(".0", "")
                for x in numbers
            )
        if sign in (AND, OR, NOT, *RELATIONS):
            truth = f"({_PLAIN.get(sign, sign.replace('!=', 'distinct'))} {' '.join(terms)})"
            self._lines.append(
                f"(define-fun {name} () Bool (and {self.defined(*part.operands)} {truth}))"
            )
            return
        is_partial = any(operand in self._defined for operand in part.operands)
        if sign == IF:
            value, condition = f"(ite {' '.join(terms)})", None
            whole = f"(ite {terms[0]} {' '.join(map(self.defined, part.operands[1:]))})"
        else:
            value, condition = self._operation(part, name, terms, is_whole)
            whole = self.defined(*part.operands)
        if is_whole:
            self._whole.add(part)
            self._lines.append(f"(define-fun i{name} () Int {value})")
            value = f"(to_real i{name})"
        if value != name:
            self._lines.append(f"(define-fun {name} () Real {value})")
        if condition or is_partial:
            self._defined[part] = f"d{name}"
            self._lines.append(f"(define-fun d{name} () Bool (and {whole} {condition or 'true'}))")

    def _operation(
        self, part: Formula, name: str, terms: list[str], is_whole: bool
    ) -> tuple[str, str | None]:
        """Returns its value, and what it needs in order to be defined."""
        sign, first, last, constant = part.sign, terms[0], terms[-1], part.operands[-1]
        if sign in _PLAIN:
            return f"({sign} {' '.join(terms)})", None
        if sign in ("/", "\\", QUOTIENT):
            value = f"(/ {first} {last})"
            if is_whole:
                value = f"(ite (< {first} 0) (- (div (- {first}) {last})) (div {first} {last}))"
            elif sign != QUOTIENT:
                value = _truncated(value)
            value = f"(- {first} (* {last} {value}))" if sign == "\\" else value
            return value, f"(distinct {last} 0)"
        if sign == "|":
            return f"(ite (< {first} 0) (- {first}) {first})", None
        if sign in ("@min", "@max"):
            order = "<" if sign == "@min" else ">"
            steps = "".join(f"(let ((m (ite ({order} {term} m) {term} m))) " for term in terms[1:])
            return f"(let ((m {first})) {steps}m{')' * len(terms)}", None
        if sign == "@round" and isinstance(constant, int):
            unit = numeral(Fraction(10) ** -constant)
            moved = f"(+ (/ {first} {unit}) (ite (< {first} 0.0) (- 0.5) 0.5))"
            return f"(* {unit} {_truncated(moved)})", None
        if sign in _BITWISE and is_whole:
            other = last if isinstance(part.operands[0], int) else first
            return _bitwise(sign, other, _mask(part) or 0), None
        exponent = Fraction(1, 2) if sign == "@sqrt" else constant
        is_power = sign in ("@sqrt", "**", POWER) and isinstance(exponent, Number)
        if is_power and exponent.denominator <= 2 and abs(exponent.numerator) <= _GREATEST_DEGREE:
            return self._power(sign, name, first, exponent)
        return self._opaque(part, name, first)

    def _power(self, sign: str, name: str, base: str, exponent: Number) -> tuple[str, str]:
        root, condition = base, f"(distinct {base} 0.0)" if exponent < 0 else "true"
        if exponent.denominator == 2:
            root, condition = f"r{name}", f"(and {condition} (>= {base} 0.0))"
            self._lines.append(
                f"(declare-const {root} Real)(assert (>= {root} 0.0))"
                f"(assert (=> (>= {base} 0.0) (= (* {root} {root}) {base})))"
            )
        value = f"(* 1.0 1.0 {' '.join([root] * abs(exponent.numerator))})"
        if exponent < 0:
            value = f"(/ 1.0 {value})"
            value = f"(ite (is_int {base}) 0.0 {value})" if sign == "**" else value
        return value, condition

    def _opaque(self, part: Formula, name: str, first: str) -> tuple[str, str | None]:
        self.opaque.append(part)
        self._lines.append(f"(declare-const {name} Real)")
        base, exponent = part.operands[0], part.operands[-1]
        if part.sign in ("@ln", "@exp"):  # each lies to one side of a tangent
            tangent = (
                f"(<= {name} (- {first} 1))" if part.sign == "@ln" else f"(>= {name} (+ {first} 1))"
            )
            self._lines.append(f"(assert {tangent})")
        if part.sign == "@ln":
            return name, f"(> {first} 0.0)"
        if part.sign == "@exp" or (part.sign == POWER and isinstance(base, Number) and base > 0):
            self._lines.append(f"(assert (> {name} 0.0))")
            return name, None
        if part.sign == POWER and isinstance(exponent, Fraction):
            self._lines.append(
                f"(assert (>= {name} 0.0))(assert (= (> {name} 0.0) (> {first} 0.0)))"
            )
            return name, f"({'>' if exponent < 0 else '>='} {first} 0.0)"
        self._lines.append(f"(declare-const u{name} Bool)")
        if part.sign == POWER:
            self._lines.append(f"(assert (=> (> {first} 0.0) (and u{name} (> {name} 0.0))))")
        return name, f"u{name}"


def _mask(part: Formula) -> int | None:
    """Returns the operand of a bitwise operation that is a natural number, if there is one."""
    masks = (operand for operand in part.operands if isinstance(operand, int) and operand >= 0)
    return 0 if part.sign == "~" else next(masks, None)


def _bitwise(sign: str, term: str, mask: int) -> str:
    if sign == "~":
        return f"(- (- {term}) 1)"
    places = (2**at for at in range(mask.bit_length()) if mask >> at & 1)
    both = f"(+ 0 0 {' '.join(f'(* {place} (mod (div {term} {place}) 2))' for place in places)})"
    return both if sign == "&" else f"(- (+ {term} {mask}) (* {1 + (sign == '^')} {both}))"


def _truncated(term: str) -> str:
    return f"(let ((q {term})) (to_real (ite (< q 0.0) (- (to_int (- q))) (to_int q))))"
