"""Random shown values over random synthetic tables are published as the general engine does."""

import random
import re

import pytest

from kenflow.schemas.errors import InputError
from tests.support.both_engines import by_both, solved
from tests.support.loading import load
from tests.support.seeds import PROGRAMS

CELLS = {
    "a": ["0", "1", "-3", "7", "27", "4000000000", ""],
    "b": ["0", "0.5", "-2.125", "3", "0.000001", "99999.99", ""],
    "c": ["1", "2", "3", ""],
    "d": ["2026-01-31", "1969-12-31", "2000-02-29", ""],
    "t": ["x", "10", "é", 'say "so"'],
}
FORMS = [
    "({}+{})",
    "({}-{})",
    "({}*{})",
    "(1.0*{}/{})",
    "@min({},{})",
    "@max({},{})",
    "|{}|",
    "@round({},1)",
]
COLUMNS = {"b": {"type": "decimal"}, "c": {"domain": [1, 2, 3]}, "d": {"type": "date"}}


def table(rng):
    keys = rng.sample(range(-5, 40), rng.randint(1, 9))
    keys = sorted(keys) if rng.random() < 0.7 else keys

    def cell(name):
        return '"' + rng.choice(CELLS[name]).replace('"', '""') + '"'

    rows = [",".join([str(key), str(rng.randrange(3)), *map(cell, CELLS)]) for key in keys]
    columns = COLUMNS | {"a": {"type": "integer", "blank": rng.choice(["unknown", "absent"])}}
    columns |= {"t": {"type": "text"}}
    return load("\n".join(["id,g,a,b,c,d,t", *rows]), key="id", columns=columns).table


def number(rng, depth):
    if not depth or rng.random() < 0.3:
        return rng.choice(["A", "B", "B", "I", "C", "2", "0.25"])
    form = rng.choice(FORMS)
    return form.format(number(rng, depth - 1), number(rng, depth - 1))


def rule(rng, order):
    def value():
        return rng.choice([number(rng, 2)] * 5 + ["D", "D+I", "T", "x", '"x"', "3"])

    values = [value() for _ in order[1:]]
    test = rng.choice(["A > 0", "A <= 0", "B < 1", "B >= 1", "C != 2", "I > 9", "I < 99"])
    text = " ".join([*values, test])
    body = [f"{name}(I,{name.upper()})" for name in CELLS if name.upper() in text]
    arguments = ",".join(["I", *values][at] for at in order)
    return f"p({arguments}) :- {', '.join(['row(I)', *body, test])}."


@pytest.mark.parametrize("seed", range(PROGRAMS // 160))
def test_against_the_general_engine(seed, request):
    rng = random.Random(seed)
    if layout := [None, "small_parts", "small_parts", "spooling"][seed % 4]:
        request.getfixturevalue(layout)
    order = rng.choice([(0, 1), (0, 1), (1, 0), (0, 1, 2), (1, 0, 2)])
    rules = "\n".join(rule(rng, order) for _ in range(rng.randint(1, 3)))
    tables = {"row": table(rng)}
    try:
        solved(rules, tables, engine="kernel")
    except InputError as refusal:
        with pytest.raises(InputError, match=f"^{re.escape(str(refusal))}$"):
            solved(rules, tables)
        return
    by_both(rules, tables, layout == "spooling", by_rows=False)
