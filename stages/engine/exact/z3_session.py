"""Puts questions to z3 as SMT-LIB text, which costs far less than its Python objects."""

import contextlib
import math
import queue
import re
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from ..core.numbers import Number, simplest
from ..language.enclosures import UnsettledError

Progress = Callable[[str], None]

Methods = Sequence[tuple[str, int]]
"""Commands to try in turn. Their limits are in units of work, which a busy machine leaves alone."""

_GENERAL, _NLSAT = "(check-sat)", "(check-sat-using qfnra-nlsat)"
_BRIEF, _LONG = 100_000, 3_000_000
LINEAR = ((_GENERAL, _LONG), ("(check-sat-using qflia)", _LONG))
POLYNOMIAL = ((_NLSAT, _BRIEF), (_GENERAL, _BRIEF), (_NLSAT, _LONG), (_GENERAL, _LONG))
QUANTIFIED_LINEAR = (("(check-sat-using (then simplify qe-light qsat))", _LONG),)
QUANTIFIED_POLYNOMIAL = (("(check-sat-using (then simplify qe-light nlqsat))", _BRIEF),)

# z3 does not count all of its work on algebraic numbers.
_MOST_SECONDS = 60
_TOKEN = re.compile(r"[()]|[^\s()]+")


class Model(NamedTuple):
    """The values of some terms where all that was asserted holds."""

    values: list[Any]
    """Numbers and truths. An irrational number is cut off after 40 places."""
    is_rational: bool


class Z3Session:
    """One context of z3. It is opened by the first question, and works in a thread of its own.

    So the caller can take Ctrl-C, and can call `progress`, which raises at a time limit.
    """

    def __init__(self, progress: Progress | None = None) -> None:
        self.calls = 0
        self._progress = progress or (lambda _: None)
        self._reported = time.monotonic()
        self._worker: _Worker | None = None
        self._premises: list[str] = []
        self._asserted, self._has_question, self._unsent = 0, False, ""

    def model(
        self, premises: list[str], claim: str, terms: Sequence[str], methods: Methods
    ) -> Model | None:
        """Returns a model of a claim, or None if there is none. Raises UnsettledError.

        z3 keeps the premises while it is given the same list, which may grow in between.
        """
        self._pose(premises, "" if claim == "true" else f"(assert {claim})")
        return self._values(terms) if self._is_satisfiable(methods) else None

    def guess_least(self, premises: list[str], claim: str, term: str) -> Number | None:
        """Returns what z3's optimiser takes for about the least value of a linear term."""
        self._pose(premises, f"(assert {claim})(minimize {term})")
        with contextlib.suppress(UnsettledError, ValueError):
            if self._is_satisfiable([(_GENERAL, _BRIEF)]):
                return _value_of(_parsed(self._run("(get-objectives)"))[1][-1])
        return None

    def _pose(self, premises: list[str], question: str) -> None:
        self._unsent += "(pop)" * self._has_question
        if premises is not self._premises:
            self._unsent += "(pop)(push)"
            self._premises, self._asserted = premises, 0
        self._unsent += "".join(premises[self._asserted :]) + (question and f"(push){question}")
        self._asserted, self._has_question = len(premises), bool(question)

    def _is_satisfiable(self, methods: Methods) -> bool:
        self.calls += 1
        for command, limit in methods:
            news, self._unsent = self._unsent, ""
            answer = self._run(f"{news}(set-option :rlimit {limit}){command}(set-option :rlimit 0)")
            if answer.strip() in ("sat", "unsat"):
                return answer.strip() == "sat"
        raise UnsettledError("the exact solver reached its limit of work")

    def _values(self, terms: Sequence[str]) -> Model:
        if not terms:
            return Model([], True)
        command = f"(get-value ({' '.join(terms)}))"
        is_rational = "root-obj" not in (answer := self._run(command))
        if not is_rational:
            decimal = "(set-option :pp.decimal {})".format
            answer = self._run(decimal("true") + command + decimal("false"))
        return Model([_value_of(pair[-1]) for pair in _parsed(answer)], is_rational)

    def _run(self, commands: str) -> str:
        worker = self._worker = self._worker or _Worker()
        started = time.monotonic()
        try:
            answer = worker.run(commands, lambda: self._keep_waiting(started))
            self.report()
        except BaseException:
            self._worker, self._premises, self._has_question = None, [], False
            worker.interrupt()
            raise
        return answer

    def report(self) -> None:
        """Calls `progress`, unless it has just done so."""
        if (now := time.monotonic()) - self._reported > 0.05:
            self._reported = now
            self._progress(f"settling tests on blank numbers, {self.calls:,} exact questions")

    def _keep_waiting(self, started: float) -> None:
        self.report()
        if time.monotonic() - started > _MOST_SECONDS:
            raise UnsettledError(f"the exact solver found no answer in {_MOST_SECONDS} seconds")


class _Worker:
    """The thread that owns a context. It ends, and frees that, when this object goes."""

    def __init__(self) -> None:
        from z3 import z3core  # most runs never need it

        z3core.Z3_global_param_set("ctrl_c", "false")
        configuration = z3core.Z3_mk_config()
        self._z3, self._context = z3core, z3core.Z3_mk_context_rc(configuration)
        z3core.Z3_del_config(configuration)
        self._commands: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[str | Exception] = queue.SimpleQueue()
        arguments = z3core, self._context, self._commands, self._answers
        threading.Thread(target=_serve, args=arguments, name="z3", daemon=True).start()
        weakref.finalize(self, self._commands.put, None).atexit = False
        self.run("(set-option :pp.decimal_precision 40)(push)", lambda: None)

    def run(self, commands: str, while_waiting: Callable[[], None]) -> str:
        self._commands.put(commands)
        while True:
            try:
                answer = self._answers.get(timeout=0.1)
            except queue.Empty:
                while_waiting()
                continue
            if isinstance(answer, str):
                return answer
            # A tactic that gives up reports an error. Any other is a fault in our text.
            if not re.search("resource limit|canceled|tactic failed", str(answer)):
                raise answer
            return "unknown"

    def interrupt(self) -> None:
        self._z3.Z3_interrupt(self._context)


def _serve(z3: Any, context: Any, commands: Any, answers: Any) -> None:
    # z3's own handler ends the process, even where the error is that we interrupted it.
    _handler = z3.Z3_set_error_handler(context, lambda *_: None)
    while (text := commands.get()) is not None:
        try:
            answers.put(z3.Z3_eval_smtlib2_string(context, text))
        except Exception as error:
            answers.put(error)
    z3.Z3_del_context(context)


def _parsed(text: str) -> list[Any]:
    """Returns the one list that the text spells."""
    open_lists: list[list[Any]] = [[]]
    for token in _TOKEN.findall(text):
        if token == "(":
            open_lists.append([])
        else:
            item = open_lists.pop() if token == ")" else token
            open_lists[-1].append(item)
    return open_lists[0][0]


def _value_of(term: Any) -> Number | bool:
    match term:
        case "true" | "false":
            return term == "true"
        case ["-", operand]:
            return -_value_of(operand)
        case ["/", left, right]:
            return simplest(Fraction(_value_of(left), _value_of(right)))
        case "epsilon" | "oo":
            return 10**50 if term == "oo" else Fraction(1, 10**50)
        case ["+" | "*" as sign, *operands]:
            return (sum if sign == "+" else math.prod)(map(_value_of, operands))
        case ["to_real", operand]:
            return _value_of(operand)
    return simplest(Fraction(str(term).rstrip("?")))
