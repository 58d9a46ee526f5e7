"""Checks the constants that `-c` and `#const` define."""

import operator
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import clingo

from ....schemas.errors import InputError
from ..core.names import IDENTIFIER, integer_term
from .source import Source, wide_integers

_DEFINITION = re.compile(rf"#const\s+({IDENTIFIER})\s*=([^.]*)\.")
_ARITHMETIC = re.compile(r"[\w)|]\s*[-+*/\\&?^]")
_GROWING = {"Plus": operator.add, "Minus": operator.sub, "Multiplication": operator.mul}
_WRAPS = "is computed in 32 bits, and passes them. Write the number out, or compute it in a rule."


def constant_option(name: str, text: str) -> str:
    if re.fullmatch(r"-?[1-9][0-9]{9,18}", text.strip()) and -(2**63) <= int(text) < 2**63:
        return f"--const={name}={integer_term(int(text))}"
    definition = f"#const {name}={text}."
    try:
        skeleton = Source.parse(Path(name), definition.encode()).skeleton
        is_one_statement = skeleton.count(".") == 1 and not wide_integers(skeleton)
        trial = clingo.Control(logger=lambda _code, _message: None)
        trial.add(f"{definition} value({name})." if is_one_statement else "")
        trial.ground([("base", [])])
        has_a_value = len(trial.symbolic_atoms) == 1
    except (InputError, RuntimeError):
        has_a_value = False
    if not has_a_value:
        raise InputError(
            f"The constant `{name}` cannot be `{text}`. Give an integer, a name that starts "
            'with a lower-case letter, or text in double quotes, such as "North".',
            ("constants", name),
        )
    return f"--const={name}={text}"


def refuse_wrapping(sources: Sequence[Source], given: Mapping[str, str]) -> None:
    """clingo works out a constant's value, whichever grounder then uses it."""
    places = {
        found[1]: (source, found)
        for source in sources
        if "#const" in source.skeleton
        for found in _DEFINITION.finditer(source.skeleton)
    }
    texts = {name: found[2] for name, (_, found) in places.items()} | dict(given)
    for name, text in texts.items():
        if _ARITHMETIC.search(text) and _wraps(text, texts):
            if name in given:
                raise InputError(f"The constant `{name}` {_WRAPS}", ("constants", name))
            source, found = places[name]
            raise source.error(found.start(), f"`{name}` {_WRAPS}")


def _wraps(text: str, texts: Mapping[str, str]) -> bool:
    from clingo import ast

    def value(written: str, within: frozenset[str]) -> int | None:
        if wide_integers(written):
            raise OverflowError
        nodes: list[Any] = []
        ast.parse_string(f"#const c={written}.", nodes.append, logger=lambda _code, _text: None)
        return exact(nodes[-1].value, within)

    def exact(node: Any, within: frozenset[str]) -> int | None:
        if (name := str(node)) in texts and name not in within:
            return value(texts[name], within | {name})
        parts = [getattr(node, key) for key in node.child_keys]
        if node.ast_type == ast.ASTType.Function:
            parts = list(node.arguments)
        operands = [exact(part, within) for part in parts]
        if node.ast_type == ast.ASTType.Function or None in operands:
            return None
        if node.ast_type != ast.ASTType.BinaryOperation:
            literal = node.update(argument=_number(node, operands[0])) if operands else node
            symbol = clingo.parse_term(str(literal))
            return symbol.number if symbol.type == clingo.SymbolType.Number else None
        kind, (left, right) = ast.BinaryOperator(node.operator_type).name, operands
        assert left is not None and right is not None  # noqa: PT018
        if kind == "Power" and right > 0:
            result = left ** min(right, 64 + right % 2)
        elif kind in _GROWING or right == -1:
            result = _GROWING.get(kind, operator.mul)(left, right)
        else:
            result = 0
        if not -(2**31) <= result < 2**31:
            raise OverflowError
        sides = {"left": _number(node, left), "right": _number(node, right)}
        return clingo.parse_term(str(node.update(**sides))).number

    def _number(node: Any, number: Any) -> Any:
        return ast.SymbolicTerm(node.location, clingo.Number(number))

    try:
        value(text, frozenset())
    except OverflowError:
        return True
    except RuntimeError:
        pass  # clingo says what is wrong when it is given the program
    return False
