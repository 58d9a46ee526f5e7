"""Reads each stated reason, holds only what it states, and tries every value of the other cells.

The oracle is plain Python. Each random policy is written three times: in SQL, in rules and for it.
"""

import functools
import itertools
import random
import re
from typing import NamedTuple

import pyarrow as pa
import pytest

import kenflow
from support.seeds import PROGRAMS, dealt

REGIONS = ("north", "south", "east")
OWN = {"region": REGIONS, "size": (1, 2, 3), "savings": (0, 1, 2, 3)}
OF_MEMBERS = {"age": (17, 18), "income": (0, 1, 2)}
CAPS = {"north": 1, "south": 2, "east": 2}
RELATIONS = ("<", "<=", ">", ">=", "=", "!=")
CUT = ", and more$|^it takes too many cases.*"
WORDS = {
    # The oracle never changes which rows there are, or who belongs to a household.
    r"no (other )?member has home \d+|\w+ \w+ exists": "True",
    r"only (member \d+,? )+ha(s|ve) home \d+": "True",
    r"no member with home \d+ has age below 18": "min(ages) >= 18",
    r"((?:[\w*]+ [-+*] )*(?:total )?\w+(?: of member \d+)?)( is (?:at least|above) \S+ and )"
    r"(at most|below) ": r"\1\2\1 is \3 ",
    r" \(cap of area \w+\)": "",
    r"cap of area (\w+)": r"caps[\1]",
    r"is none of": "not in",
    r"is one of": "in",
    r"is at most": "<=",
    r"is at least": ">=",
    r"is below": "<",
    r"is above": ">",
    r"is not": "!=",
    r"\bis\b": "==",
    r"(\w+) of member (\d+)": r"\1_\2",
    r"total income": "total_income",
}


class Condition(NamedTuple):
    """`rule` is a body about the household H, which may need more `rules`."""

    sql: str
    python: str
    rule: str
    rules: str = ""


def random_test(rng, with_members):
    sign, number, region = rng.choice(RELATIONS), rng.randint(1, 3), rng.choice(REGIONS)
    tail, python = f"{sign} {number}", f"{'==' if sign == '=' else sign} {number}"
    own = [
        (f"size {tail}", f"size {python}", f"size(H,X), X {tail}"),
        (f"savings {tail}", f"savings {python}", f"savings(H,X), X {tail}"),
        (f"region = '{region}'", f"region == {region}", f'region(H,"{region}")'),
        (
            f"savings + size {tail}",
            f"savings + size {python}",
            f"savings(H,X), size(H,Y), X + Y {tail}",
        ),
        (
            f"exists (from area where name = h.region and h.savings {sign} cap)",
            f"savings {python.split()[0]} caps[region]",
            f"region(H,R), cap(R,C), savings(H,X), X {sign} C",
        ),
    ]
    of_members = [
        (
            f"(select sum(income) from member where home = h.id) {tail}",
            f"total_income {python}",
            f"#sum{{ I,P : home(P,H), income(P,I) }} {tail}",
        ),
        (
            "exists (from member where home = h.id and age < 18)",
            "any(age < 18 for age in ages)",
            "home(P,H), age(P,A), A < 18",
        ),
    ]
    return Condition(*rng.choice(own + of_members * with_members))


def random_condition(rng, with_members, names, depth=2):
    name = f"c{next(names)}(H)"
    if not depth or rng.random() < 0.2:
        test = random_test(rng, with_members)
        return test._replace(rule=name, rules=f"{name} :- household(H), {test.rule}.\n")
    one, two = (random_condition(rng, with_members, names, depth - 1) for _ in range(2))
    word = rng.choice(["and", "or", "or", "and not"])
    bodies = [one.rule, two.rule] if word == "or" else [f"{one.rule}, {word[4:]} {two.rule}"]
    rules = one.rules + two.rules + "".join(f"{name} :- {body}.\n" for body in bodies)
    sql, python = (f"({one[at]}) {word} ({two[at]})" for at in (0, 1))
    return Condition(sql, python, name, rules)


def random_rows(rng, domains, keys, blank):
    return [
        key
        | {name: None if rng.random() < blank else rng.choice(own) for name, own in domains.items()}
        for key in keys
    ]


class Household:
    """One household's cells, with those of its members, by the names that a sentence gives them."""

    def __init__(self, row, members):
        self.members = [member["id"] for member in members]
        self.cells, self.domains = {name: row[name] for name in OWN}, dict(OWN)
        for member, name in itertools.product(members, OF_MEMBERS):
            self.cells[f"{name}_{member['id']}"] = member[name]
            self.domains[f"{name}_{member['id']}"] = OF_MEMBERS[name]
        self.homes = {f"home_{member}": row["id"] for member in self.members}
        self.blanks = [name for name, cell in self.cells.items() if cell is None]

    def fillings(self, varied):
        for values in itertools.product(*map(self.domains.get, varied)):
            cells = self.cells | dict(zip(varied, values, strict=True))
            ages, incomes = ([cells[f"{name}_{n}"] for n in self.members] for name in OF_MEMBERS)
            cells |= {"caps": CAPS, "ages": ages, "total_income": sum(incomes)}
            yield cells | self.homes | {region: region for region in REGIONS}


def as_python(sentence):
    for pattern, python in WORDS.items():
        sentence = re.sub(pattern, python, sentence)
    return sentence


@functools.cache
def compiled(python):
    return functools.partial(eval, compile(python, python, "eval"))


def check_settled(household, policy, outcome, why):
    stated = re.sub(rf"(^|, )whatever .*|{CUT}", "", why)
    says = compiled(as_python(stated or "True"))
    assert all(map(says, household.fillings(household.blanks))), "it is not true of the row"
    held = filter(says, household.fillings(list(household.cells)))
    suffices = {policy(cells) for cells in held} == {outcome}
    assert suffices or re.search(CUT, why), "it does not suffice, and does not say so"


def check_possible(household, policy, why):
    fillings = list(household.fillings(household.blanks))
    if why.startswith("depends on"):
        assert set(re.findall(r"\w+", as_python(why))) & set(household.blanks)
        return
    stated = why.removeprefix("holds if ").removesuffix(", among other cases")
    says = compiled(as_python(stated))
    assert {policy(cells) for cells in fillings if says(cells)} == {True}, "it does not suffice"
    is_whole = all(says(cells) for cells in fillings if policy(cells))
    assert is_whole or why.endswith("among other cases"), "it leaves cases out, and does not say so"


def worth_of_asking(household, policy, blank):
    """3 if it settles the row whatever it holds, 2 if it can, 1 if it matters, and else 0."""
    by_value, by_rest = {}, {}
    for cells in household.fillings(household.blanks):
        rest = tuple(cells[other] for other in household.blanks if other != blank)
        by_value.setdefault(cells[blank], set()).add(policy(cells))
        by_rest.setdefault(rest, set()).add(policy(cells))
    settles = [len(outcomes) == 1 for outcomes in by_value.values()]
    return all(settles) + any(settles) + any(len(outcomes) > 1 for outcomes in by_rest.values())


def check_row(household, policy, row):
    outcomes = {policy(cells) for cells in household.fillings(household.blanks)}
    status = "possible" if len(outcomes) == 2 else "known" if True in outcomes else "no"
    assert row["status"] == status
    if status != "possible":
        assert row["ask"] is None
        check_settled(household, policy, status == "known", row["why"])
        return
    check_possible(household, policy, row["why"])
    worth = {blank: worth_of_asking(household, policy, blank) for blank in household.blanks}
    assert worth[as_python(row["ask"])] == max(worth.values()), worth


SEEDS = dealt(
    list(itertools.product(["rules", "sql"], [False, True])),
    max(PROGRAMS // 1000, 2),
)


@pytest.mark.filterwarnings("ignore:.*welds uncertain rows")
@pytest.mark.parametrize(("language", "with_members"), SEEDS)
def test_each_reason_suffices_and_ask_is_the_best_blank(language, with_members):
    reasons = []
    for seed in SEEDS[language, with_members]:
        rng = random.Random(seed)
        condition = random_condition(rng, with_members, itertools.count())
        households = random_rows(rng, OWN, ({"id": n} for n in range(10)), 0.4)
        homes = [n for n in range(10) for _ in range(rng.randint(1, 2))] * with_members
        keys = ({"id": 100 + at, "home": home} for at, home in enumerate(homes))
        members = random_rows(rng, OF_MEMBERS, keys, 0.3)
        tables = {"household": (households, OWN), "member": (members, OF_MEMBERS)}
        tables = {name: own for name, own in tables.items() if own[0]}
        area = pa.table({"name": list(CAPS), "cap": list(CAPS.values())})
        text = {
            "sql": f"create view ok as select id from household h where {condition.sql}",
            "rules": f"{condition.rules}ok(H) :- {condition.rule}. #show ok/1.",
        }[language]
        sheet = kenflow.solve(
            **{language: text},
            facts={name: pa.Table.from_pylist(rows) for name, (rows, _) in tables.items()}
            | {"area": area},
            keys=dict.fromkeys(tables, "id") | {"area": "name"},
            domains={
                f"{name}.{column}": own if column == "region" else range(own[0], own[-1] + 1)
                for name, (_, domains) in tables.items()
                for column, own in domains.items()
            },
            outputs={"ok": {"columns": ["id"], "over": "household", "why": True}},
            engine="search" if seed % 2 else "auto",
            plain_sql=False,
            store=False,
        )["ok"].to_pylist()
        assert [row["id"] for row in sheet] == list(range(10))
        reasons += (row["why"] for row in sheet)
        for row, given in zip(sheet, households, strict=True):
            household = Household(given, [own for own in members if own["home"] == row["id"]])
            try:
                check_row(household, compiled(condition.python), row)
            except Exception as failure:
                failure.add_note(f"seed {seed}\n{text}\n{household.cells}\n{row}")
                raise
    assert sum(bool(re.search(CUT, why)) for why in reasons) <= len(reasons) // 30
