"""Numbers and dates go from a file, as people write them, to an answer."""

import pytest

from kenflow.schemas.errors import InputError
from support.loading import load
from support.solving import solve


def answers(rules, content, **columns):
    solution = solve(rules, {"t": load(content, key="id", columns=columns).table})
    return solution.known, solution.possible


@pytest.mark.parametrize(
    ("content", "test", "known", "possible"),
    [
        ("1,3.0\n2,4.0\n3,", "V <= 3. z(P) :- v(P,V), V >= 4", [1, 2], [3]),
        ("1,58.76522929500342\n2,13.599999904633", "V > 13.599999904633", [1], []),
        ("1,5/19/2006 0:00:00\n2,12/25/2014 0:00:00", 'V >= "2010-01-01"', [2], []),
        ("1,1990-05-01\n2,", 'V <= "2008-01-01"', [1], [2]),
        ('1,£512\n2,"£12,500"', "V = 12500", [2], []),
        ("1,45%\n2,50%", "V + 0.05 = 0.5", [1], []),
    ],
)
def test_a_column_needs_no_setting(content, test, known, possible):
    expected = [f"z({row})" for row in known], [f"z({row})" for row in possible]
    assert answers(f"z(P) :- v(P,V), {test}.", f"id,v\n{content}\n") == expected


def test_a_decimal_joins_however_it_is_spelt():
    tables = {"a": load("x\n3.50\n2.0\n").table, "b": load("x\n3.5\n2\n7\n").table}
    assert solve("z(X) :- a(X), b(X).", tables).known == ["z(2)", "z(3.5)"]


def test_a_scaled_column_meets_only_one_that_says_its_scale():
    rules, content = "z(P) :- a(P,A), b(P,B), A < B.", "id,a,b\n1,9.5,10\n"
    assert answers(rules, content) == (["z(1)"], [])
    with pytest.raises(InputError, match="scale"):
        answers(rules, content, a={"scale": 100})


def test_a_cell_that_is_a_range_needs_its_setting():
    rules, content = "z(P) :- v(P,V), V < 0.5.", "id,v\n1,<0.5\n2,≤0.5\n3,>0.4\n4,0.5\n"
    with pytest.raises(InputError, match=r'(?s)"<0.5", t.csv row 2.*`ranges: true`'):
        answers(rules, content)
    assert answers(rules, content, v={"ranges": True}) == (["z(1)"], ["z(2)", "z(3)"])


def test_a_blank_lies_between_the_cells_of_its_row():
    content = "id,v,low,high\n1,,5,9\n2,,4,\n3,,,4\n"
    domain = {"domain": {"min": "low", "max": "high"}}
    assert answers("z(P) :- v(P,V), V >= 5.", content, v=domain) == (["z(1)"], ["z(2)"])


@pytest.mark.parametrize("domain", [{"min": 0}, {"min": 1, "max": 2}, {"min": "low"}])
def test_the_ends_of_a_domain_do_not_make_an_empty_column_whole(domain):
    content, between = "id,v,low\n1,,1\n", "z(P) :- v(P,V), V > 1.2, V < 1.8."
    assert answers(between, content, v={"domain": domain}) == ([], ["z(1)"])
    assert answers(between, content, v={"domain": domain, "type": "integer"}) == ([], [])
    assert answers("z(P) :- v(P,V), V > 1, V < 2.", content, v={"domain": domain}) == ([], [])


@pytest.mark.parametrize("cell", ["0000-00-00", "2026-02-30"])
def test_a_column_with_a_false_date_is_not_ordered_as_text(cell):
    content = f"id,v\n1,2026-01-01\n2,{cell}\n"
    assert "row 3" in load(content, key="id").warnings[0]
    with pytest.raises(InputError, match="holds text that is no date"):
        answers("z(P) :- v(P,V), V < 2026-01-02.", content)


def test_telephone_numbers_with_a_point_stay_text():
    content = "id,v,change\n1,+49.30123450,+0.50\n2,+1.5550100200,+1.25\n"
    known, _ = answers("z(V,C) :- v(1,V), change(1,C).", content)
    assert known == ['z("+49.30123450",0.5)']


@pytest.mark.parametrize("condition", ["day like '2026%'", "day <> ''", "share = '45%'"])
def test_sql_that_takes_a_date_or_a_number_for_text_names_the_cure(condition):
    content = "id,day,share\n1,2026-01-31,45%\n"
    with pytest.raises(InputError, match="`type: text`"):
        load(content, key="id", uncertain_if=condition)
    text = {"type": "text"}
    load(content, key="id", uncertain_if=condition, columns={"day": text, "share": text})


@pytest.mark.parametrize("cell", ["-99.90", "0E-8", "0.00"])
def test_a_number_that_means_missing_is_matched_by_value(cell):
    content = f"id,v\n1,{cell}\n2,0.5\n"
    assert answers("z(P) :- v(P,V), V < 1.", content, v={"missing": ["-99.9", 0]}) == (
        ["z(2)"],
        ["z(1)"],
    )


@pytest.mark.parametrize(
    ("rules", "constants", "cure"),
    [
        ("z :- 1 >= 50%.\ny.", {}, "45% is 0.45"),
        ("z :- 1 >= 1e3.", {}, "no exponent"),
        ("z :- 1 >= 1,000.", {}, "no commas"),
        ("z :- 1 >= rate.", {"rate": "5%"}, "5% is 0.05"),
    ],
)
def test_a_number_in_a_rule_is_not_written_as_in_a_cell(rules, constants, cure):
    with pytest.raises(InputError, match=cure):
        solve(rules, constants=constants)
