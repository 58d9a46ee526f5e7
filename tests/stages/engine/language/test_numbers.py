"""How decimals, dates, built-in functions and constants are read."""

from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import pytest

from kenflow.schemas.errors import InputError
from kenflow.schemas.settings.solve import SolveOptions
from kenflow.stages.engine.language.constants import Constants, read_value
from kenflow.stages.engine.language.parser import MANY_RULES
from kenflow.stages.engine.language.source import Source
from kenflow.stages.engine.language.values import UNTOLD, evaluate, spell
from support.solving import solve


def constants(text="", **given):
    sources = [Source.parse(Path("rules.lp"), text.encode())]
    return Constants(sources, SolveOptions(constants=given).constants, over_tables=False).values


@pytest.mark.parametrize(
    ("rules", "known"),
    [
        ("p(1.75, -1.20, 3.0).", "p(1.75,-1.2,3)"),
        ("p(1..2).2 { a; b }.", "a b p(1) p(2)"),
        ("p(2026-10-12). q(2026 - 10 - 12).", 'p("2026-10-12") q(2004)'),
        ("p(@min(3, 1.5, 2), @max(1, 2), @round(2.5), @round(-0.125, 2)).", "p(1.5,2,3,-0.13)"),
        ("p :- 0.1 + 0.2 = 0.3. q :- @sqrt(2) < 1.4142135623731.", "p q"),
        ("#const third = 1.0/3. p :- third * 3 = 1.", "p"),
        ("b(1.0/3). a ; x. c(X) :- &k{ b(X) }. d :- c(X), X*3 = 1. #show d/0.", "d"),
    ],
)
def test_it_means(rules, known):
    assert solve(rules).known == known.split()


def test_a_long_file_keeps_its_decimals_and_dates():
    filler = "".join(f"a{n} :- b.\n" for n in range(MANY_RULES + 5))
    text = f"{filler}p(3.5) :- b. p(2026-10-12) :- b. c :- b."
    rules = Source.parse(Path("rules.lp"), text.encode()).statements[-3:-1]
    assert [evaluate(rule.heads[0].atom)[1] for rule in rules] == [Fraction(7, 2), "2026-10-12"]


@pytest.mark.parametrize(
    ("given", "value"),
    [
        ("0.2", Fraction(1, 5)),
        (0.1, Fraction(1, 10)),
        (1e-5, Fraction(1, 100_000)),
        (Decimal("3.50"), Fraction(7, 2)),
        (Fraction(-1, 3), Fraction(-1, 3)),
        (3_000_000_000, 3_000_000_000),
        ("2026-01-31", "2026-01-31"),
        (date(2026, 1, 31), "2026-01-31"),
        (datetime(2026, 1, 31), "2026-01-31"),
        ("2026-01-31T08:30+01:00", "2026-01-31 07:30:00"),
    ],
)
def test_a_given_constant_is_exact(given, value):
    assert evaluate(constants(c=given)["c"]) == value


def test_arithmetic_in_a_constant_is_exact_where_a_decimal_goes_into_it():
    found = constants(
        "#const a = 7/2. #const b = r*2/4. #const c = today-90.", r=1.5, today="2026-03-31"
    )
    assert [evaluate(found[name]) for name in "abc"] == [3, Fraction(3, 4), "2025-12-31"]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("#const a = 7/2 * 1.5.", "drops its remainder"),
        ("#const a = 2**70.", "out of range"),
        ("#const a = b. #const b = a+1.", "cyclic"),
    ],
)
def test_a_constant_is_refused(text, fault):
    with pytest.raises(InputError, match=f"rules.lp:1:1: `a` .*{fault}"):
        constants(text)


def test_a_shown_atom_can_be_read_back():
    atom = ("p", Fraction(-7, 4), UNTOLD, "2026-01-31")
    assert read_value(spell(atom)) == atom
    assert read_value("p(X)") is None
