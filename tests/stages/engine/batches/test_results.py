"""The row engine's tables, names and warnings are the general engine's, wherever a part ends."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kenflow.schemas.errors import InputError
from tests.support.both_engines import by_both, solved
from tests.support.loading import load

PEOPLE = """\
id,name,age,wage,born,seen,kind,home
1,Ann,30,100,2000-01-31,2026-01-01 08:30:00,a,7
2,"B""o\\",17,27,1999-12-01,2026-01-02 00:00:00,b,7
3,Cy,,10,1980-05-05,2026-01-03 00:00:00,a,8
4,Di,70,,1950-02-02,2026-01-04 10:00:00.5,b,8
5,Éd,45,2.5,,2026-01-05 00:00:00,,9
6,Flo,19,-3.125,2005-06-07,2026-01-06 23:59:59,a,9
10,Gus,64,0,1961-03-03,2026-01-07 00:00:00,b,9
11,Hal,,,1970-01-01,2026-01-08 00:00:00,a,10
"""


def people(backwards=False, **settings):
    header, *rows = PEOPLE.splitlines()
    text = "\n".join([header, *(rows[::-1] if backwards else rows)])
    columns = {"kind": {"type": "symbol", "domain": ["a", "b"]}}
    return {"people": load(text, **{"key": "id", "columns": columns, **settings}).table}


# The chain answers these for every row.
IN_COLUMNS = {
    "keys": "p(I) :- age(I,A), A >= 18.",
    "nothing": "p(I,N,W,B) :- name(I,N), wage(I,W), born(I,B), I > 99. q(I) :- people(I), I < 0.",
    "constants": 'p(I,z) :- age(I,A), A > 18. p(I,b) :- kind(I,a). p(I,"b") :- kind(I,b).',
    "spelt alike": 'p("b",I) :- kind(I,a). p(b,I) :- age(I,A), A > 18.',
    "numbers": "p(I,3) :- age(I,A), A > 18. p(I,-1) :- kind(I,a). p(I,0.25) :- people(I), I > 9.",
    "text first": "p(N,I) :- name(I,N), age(I,A), A < 50.",
    "constant first": "p(old,I) :- age(I,A), A > 40. p(any,I) :- people(I).",
    "decimals": "p(I,W) :- wage(I,W).",
    "arithmetic": "p(I,W*W-2*I,|W|,@min(W,I),@max(W,3)) :- wage(I,W).",
    "quotients": """
        p(I,W/27.0) :- wage(I,W).
        q(I,10.0/(I+26)) :- people(I).
        r(I,(3-I)/2) :- people(I).
    """,
    "rounding": "p(I,@round(W,1),@round(W/7.0,2)) :- wage(I,W).",
    "moments": "p(I,B,B+30,S,S+1) :- born(I,B), seen(I,S).",
    "dates and times": "p(I,B) :- born(I,B), I < 4. p(I,S) :- seen(I,S), I >= 4.",
    "a date and text": 'p(I,B) :- born(I,B), I < 4. p(I,"never") :- people(I), I > 9.',
    "a named date": 'p(I,B) :- born(I,B), I < 4. p(I,"2030-01-01") :- people(I), I > 9.',
    "numbers, then text": 'p(I*5,I) :- people(I), I < 11. p("x",I) :- people(I), I = 11.',
    "numbers and names": "p(I,W/27.0) :- wage(I,W), I < 11. p(I,none) :- people(I), I > 9.",
    "one null row": "p(I,W+500) :- wage(I,W), W < 20. p(I,W-20) :- wage(I,W), W >= 20.",
    "two nulls": "p(I,W,A*2) :- wage(I,W), age(I,A).",
    "null first": "p(W,I) :- wage(I,W).",
    "a null beside a value": "p(I,W) :- wage(I,W), W > 0. p(I,0) :- wage(I,W), W <= 0.",
    "a null that may equal a value": """
        p(I,2) :- people(I).
        p(I,W) :- wage(I,W).
        p(I,@max(W,W+1)) :- wage(I,W), W > 0.
    """,
    "a zero factor": "p(I,W*(I-4)) :- wage(I,W).",
    "beliefs": """
        q(I) :- age(I,A), A > 18.
        p(I,k) :- people(I), &k{q(I)}.
        p(I,m) :- people(I), &m{q(I)}.
    """,
    "a lookup": 'rate(7,0.5,"x"). rate(9,2,"y"). p(I,R*I,T) :- home(I,H), rate(H,R,T).',
    "totals": """
        h(H) :- home(_,H).
        p(H,S,N) :- h(H), S = #sum{I : home(I,H)}, N = #count{I : home(I,H)}.
    """,
    "members": "p(I,J) :- home(I,H), home(J,H), age(I,A), age(J,B), I != J, A > 18, B < 18.",
}
# Some rows of these are for the general engine.
SET_ASIDE = {
    "a listed blank": "p(I,K) :- kind(I,K).",
    "a zero divisor": "p(I,1.0/W) :- wage(I,W).",
    "equal null rows": "p(I,W,I) :- wage(I,W). p(I,W+1,4) :- wage(I,W), W > 3.",
    "nulls in one place of two": """
        p(I,W,A) :- wage(I,W), age(I,A), W > 0.
        p(I,-W,A) :- wage(I,W), age(I,A), W <= 0.
    """,
    "a blank that cancels": "p(I,W-W) :- wage(I,W). q(I,0*W+I) :- wage(I,W).",
    "an open sum": """
        h(H) :- home(_,H).
        p(H,S) :- h(H), S = #sum{W,I : home(I,H), wage(I,W), age(I,A), A > 18}.
    """,
    "the greatest": "h(H) :- home(_,H). p(H,S) :- h(H), S = #max{W,I : home(I,H), wage(I,W)}.",
    "the least of two kinds": """
        h(H) :- home(_,H).
        p(H,S) :- h(H), S = #min{W-A : home(I,H), wage(I,W), age(I,A), W < 20}.
        p(H,S) :- h(H), S = #sum{W-A,I : home(I,H), wage(I,W), age(I,A), kind(I,a)}.
    """,
    "an open count": """
        h(H) :- home(_,H).
        p(H,N) :- h(H), N = #count{I : home(I,H), age(I,A), A > 18}.
    """,
    "too many places": """
        p(I,X*X*X*X) :- people(I), X = I*0.0000000001, I > 9.
        p(I,0.5) :- people(I), I < 9.
    """,
    "too many digits": """
        p(I,X) :- people(I), X = 1000000000.5*I.
        p(I,X*X*X) :- people(I), I = 11, X = 0.0000000001.
    """,
}


@pytest.mark.parametrize("name", IN_COLUMNS)
def test_arguments_are_worked_out_in_columns(name, spooling):
    found = by_both(IN_COLUMNS[name], people(), stored=True)
    assert found.totals.units_to_general == 0


@pytest.mark.parametrize("name", SET_ASIDE)
def test_rows_that_were_set_aside_join_the_others(name, small_parts):
    by_both(SET_ASIDE[name], people())


@pytest.mark.parametrize("name", ["decimals", "quotients", "numbers and names"])
def test_parts_that_are_out_of_order_are_sorted(name, small_parts, on_disk):
    by_both(IN_COLUMNS[name], people(backwards=True), on_disk)


def test_numbers_that_need_too_many_digits_are_refitted_on_disk(spooling):
    assert by_both(SET_ASIDE["too many places"], people(), stored=True).warnings


def test_a_key_of_text_is_sorted_by_its_bytes(on_disk):
    by_both("p(N,W) :- wage(N,W).", people(key="name"), on_disk)


def test_floats_are_their_shortest_spelling(on_disk):
    floats = [0.1, 2.5, 1e-7, 1 / 3, None, 1e15, 123456.789, -0.0]
    pq.write_table(pa.table({"id": range(len(floats)), "x": floats}), "t.parquet")
    by_both(
        "p(I,X) :- x(I,X), I != 5. q(I,3*X) :- x(I,X).",
        {"t": load(path="t.parquet", key="id").table},
        on_disk,
    )


def test_results_keep_their_units(on_disk):
    columns = {"wage": {"scale": 1000}, "born": {"type": "date"}}
    found = by_both(
        "p(I,W,B) :- wage(I,W), born(I,B).",
        people(columns=columns),
        on_disk,
        outputs={"p": {"columns": ["id", "pay", "day"]}},
    )
    assert b'"pay": 1000' in found.tables["p"].schema.metadata[b"kenflow"]


@pytest.mark.parametrize(
    ("name", "columns", "backwards"),
    [
        ("keys", [], False),
        ("constants", ["id", "why"], True),
        ("text first", ["name", "id"], False),
        ("nothing", [], True),
    ],
)
def test_keys_with_no_row_get_one(name, columns, backwards, on_disk):
    outputs = {"p": {"columns": columns, "over": "people"}}
    by_both(IN_COLUMNS[name], people(backwards), on_disk, outputs=outputs)


@pytest.mark.parametrize("keys", ["2\n3\n5\n99", "x\n3", "2.5\n3"])
def test_a_result_may_be_over_another_table(keys, on_disk):
    tables = people() | {"others": load(f"id\n{keys}", key="id").table}
    outputs, facts = {"p": {"over": "others"}}, {"people": "people"}
    found = by_both(IN_COLUMNS["constants"], tables, on_disk, outputs=outputs, facts=facts)
    assert len(found.warnings) == 1


REST = {
    "none": ":- &m{p(3)}.",
    "one": "s(I) :- people(I), &k{p(I)}. n(N) :- N = #count{I : s(I)}.",
    "two": "a :- not &k{b}. b :- not &k{a}.",
    "a namesake": "p(1,2).",
}


@pytest.mark.parametrize("rest", REST)
@pytest.mark.parametrize("over", [None, "people"])
def test_the_rows_are_in_each_world_view_of_the_rest(rest, over, on_disk):
    outputs = {"p_1" if rest == "a namesake" else "p": {"columns": ["id"], "over": over}}
    rules = IN_COLUMNS["keys"] + REST[rest]
    by_both(rules, people(), on_disk, world_views="all", outputs=outputs, evidence=True)


@pytest.mark.parametrize("value", ["I/4.0", "I/3.0", "N", "S", "S+1", "x"])
def test_the_rest_reads_exact_values(value, small_parts):
    rules = f"""
        v(I,{value}) :- name(I,N), seen(I,S), age(I,A), A > 18.
        u(I,{value}) :- name(I,N), seen(I,S).
        sure(V) :- u(I,V), &k{{v(I,V)}}.
        every(V) :- u(I,V).
        #show sure/1. #show every/1.
    """
    by_both(rules, people())


@pytest.mark.parametrize("value", ["I*I*I*1000000000*1000000000", "S+I*1000000", "S+I/7.0"])
def test_a_value_that_no_result_holds_is_refused_as_ever(value):
    messages = set()
    for engine in ("kernel", "auto"):
        with pytest.raises(InputError) as refusal:
            solved(f"p(I,{value}) :- seen(I,S).", people(), engine=engine)
        messages.add(str(refusal.value))
    assert len(messages) == 1
