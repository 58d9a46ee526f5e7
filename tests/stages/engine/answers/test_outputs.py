import pytest

from kenflow.schemas.errors import InputError
from support.deciding import decide, loaded

PEOPLE = "id,hours,grade\n3,10,a\n1,45,a\n2,?,b\n"
RULES = "eligible(P) :- hours(P, H), H >= 40. cost(P, 5) :- eligible(P)."


def people():
    return {"person": loaded(PEOPLE, key="id", columns={"hours": {"domain": [20, 60]}})}


def test_columns_are_named_and_every_key_has_a_row():
    outputs = {"eligible": {"columns": "id"}, "cost": {"columns": ["who", "sum"], "over": "person"}}
    decided = decide(RULES, people(), outputs=outputs)
    assert decided.tables["eligible"].column_names == ["id", "status", "world_view"]
    assert decided.rows("eligible") == [(1, "known", 1), (2, "possible", 1)]
    assert decided.tables["cost"].column_names == ["who", "sum", "status", "world_view"]
    assert decided.rows("cost") == [(1, 5, "known", 1), (2, 5, "possible", 1), (3, None, "no", 1)]
    assert not decided.warnings


def test_a_table_with_nobody_in_it_keeps_the_type_of_its_key():
    rules = "rich(P) :- hours(P, H), H > 99."
    decided = decide(rules, people(), outputs={"rich": {"over": "person"}})
    assert decided.rows("rich") == [(1, "no", 1), (2, "no", 1), (3, "no", 1)]


def test_a_composite_key_is_found_by_name_or_else_comes_first():
    shifts = {"shift": loaded("Site,day,staff\nb,1,0\na,2,3\na,1,0\n", key=["Site", "day"])}
    rules = "open(S, D) :- staff(S, D, N), N > 0. turned(N, D, S) :- staff(S, D, N), N > 0."
    outputs = {
        "open": {"over": "shift"},
        "turned": {"columns": ["n", "day", "site"], "over": "shift"},
    }
    decided = decide(rules, shifts, outputs=outputs)
    assert decided.rows("open") == [("a", 1, "no", 1), ("a", 2, "known", 1), ("b", 1, "no", 1)]
    assert [row[:4] for row in decided.rows("turned")] == [
        (None, 1, "a", "no"),
        (None, 1, "b", "no"),
        (3, 2, "a", "known"),
    ]


def test_each_world_view_has_every_key():
    rules = "pick(1) :- not &k{pick(2)}. pick(2) :- not &k{pick(1)}."
    tables = {"ids": loaded("id,note\n1,x\n2,y\n2,z\n")}
    outputs = {"pick": {"columns": "id", "over": "ids"}}
    rows = decide(rules, tables, facts={}, outputs=outputs).rows("pick")
    assert sorted([row[:2] for row in rows if row[2] == view] for view in (1, 2)) == [
        [(1, "known"), (2, "no")],
        [(1, "no"), (2, "known")],
    ]
    assert decide(f"{rules} :- 1 = 1.", tables, facts={}, outputs=outputs).rows("pick") == []


def test_a_key_that_the_table_lacks_is_kept_with_a_warning():
    decided = decide(
        f"{RULES} eligible(guest).", people(), outputs={"eligible": {"over": "person"}}
    )
    statuses = [("1", "known"), ("2", "possible"), ("3", "no"), ("guest", "known")]
    assert [row[:2] for row in decided.rows("eligible")] == statuses
    assert "`id` = 'guest'" in decided.warnings[0]


@pytest.mark.parametrize(
    ("rules", "outputs", "message"),
    [
        (RULES, {"eligable": {}}, "Did you mean `eligible`?"),
        (f"{RULES} #show cost/2.", {"eligible": {}}, "needs a `#show` line"),
        (f"{RULES} #show x(P) : eligible(P).", {"y": {}}, "no table `y`"),
        (RULES, {"cost": {"columns": ["id"]}}, "2 arguments, and `columns` names 1"),
        ("some :- hours(_, 45).", {"some": {"over": "person"}}, "needs an argument for each"),
    ],
)
def test_mistakes(rules, outputs, message):
    with pytest.raises(InputError, match=message.replace("?", r"\?")) as refusal:
        decide(rules, people(), outputs=outputs)
    assert refusal.value.setting[0] == "outputs"


@pytest.mark.parametrize("columns", [["id", "Status"], ["id", "ID"], ["id", " "]])
def test_a_column_needs_a_name_of_its_own(columns):
    with pytest.raises(ValueError, match=r"of its own|twice|needs a name"):
        decide(RULES, people(), outputs={"cost": {"columns": columns}})
