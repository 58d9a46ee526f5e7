"""A solve is refused exactly when some filling has no belief set, unless that is meant."""

import itertools
import os
import random
import re
from collections import Counter
from pathlib import Path

import clingo
import pytest

import kenflow
from kenflow.schemas.errors import InputError
from kenflow.schemas.settings.solve import SEMANTICS
from kenflow.stages.engine.evidence import refinement
from kenflow.stages.engine.solving.engines import Limits
from support.fillings import Case, Table
from support.random_tables import loaded
from support.solving import solve

CASES = int(os.environ.get("KENFLOW_TEST_TABLES", "120"))


def people(count=2, optional=(), **domains):
    """The first row is complete, and all other cells are blank."""
    blanks = [None] * (count - 1)
    columns = {"id": list(range(1, count + 1)), "hours": [40, *blanks], "job": ["a", *blanks]}
    table = Table(columns, ["id"], {"job"}, domains, {}, set(optional))
    return loaded(Case(["person("], {"person": table}, []))


def refusal(rules, tables=None, **settings):
    with pytest.raises(InputError, match=r"some filling|rules out a filling") as raised:
        solve(rules, tables or people(), **settings)
    return str(raised.value)


def test_a_constraint_that_fills_in_a_blank_is_refused_unless_it_is_evidence():
    rules = "q(P) :- hours(P,H), H >= 10.\n:- hours(P,H), H < 10."
    message = refusal(rules)
    assert "rules.lp:2:1: this constraint rules out a filling" in message
    assert "`hours` at person.csv row 2 (id 2) is 9\n" in message
    assert all(cure in message for cure in ("evidence: true", "--evidence", "evidence=True"))
    assert solve(rules, people(), evidence=True).known == ["q(1)", "q(2)"]


@pytest.mark.parametrize("grounder", ["auto", "clingo"])
@pytest.mark.parametrize(
    ("rules", "named"),
    [
        ('ok(P) :- job(P,"b"). -ok(P) :- person(P).', "which contradicts `ok/1`"),
        ('-job(2,"b"). e(P) :- job(P,"a").', "which contradicts `job/2`"),
        ('1 {a(P) : job(P,"a"); a(P) : job(P,"c"); z(P) : job(P,other)} :- person(P).', "bounded"),
        ('a(P) :- job(P,"b"), not a(P).', "this loop"),
        ('a :- job(2,"b"), not b. b :- not c. c :- not a.', "At least one"),
        ('a :- job(2,"b"), #count{1 : a} = 0.', "this loop"),
        ('a :- job(2,"b"), #sum{-1 : a} >= 0.', "this loop"),
        ('#edge (P,P) : job(P,"b").', "this `#edge`"),
        ('a(J) : job(2,J), J != "b".', "this disjunction"),
        ('not job(2,"b") :- person(2).', "this constraint"),
        ('a; b. :- a, job(2,"b"). :- b, job(2,"b").', "At least one"),
        ('e :- job(2,"a"). :- job(2,"b"), &m{e}.', "this constraint"),
    ],
)
def test_every_way_to_leave_no_belief_set_is_found(rules, named, grounder):
    tables = people(job=["a", "b"])
    message = refusal(f"{rules} #show.", tables, limits=Limits(grounder=grounder))
    assert named in message
    assert '`job` at person.csv row 2 (id 2) is "b"\n' in message


def test_the_filling_has_only_what_is_needed_and_only_rules_that_rest_on_it_are_named():
    rules = """:- job(2,"a"), not person(3). :- hours(P,H), H > 99.
               busy :- job(_,"a"), hours(_,40). :- busy, not person(1)."""
    message = refusal(rules.replace("not person(1)", "nobody"), people(4, [2], hours=range(50)))
    assert re.findall(r"^    (.*row.*)", message, re.MULTILINE) == [
        '`job` at person.csv row 2 (id 2) is "a"',
        "person.csv row 3 (id 3) does not exist",
    ]
    assert "H > 99" not in refusal(':- job(2,"b").\n:- hours(P,H), H > 99.', people(hours=[1, 40]))


def test_a_range_is_shown_by_numbers_that_are_ruled_out():
    rules = "over :- #sum{H,P : hours(P,H)} > 100. %s #show over/0."
    message = refusal(rules % ":- over.", people(3, hours=range(10**6)))
    assert sum(map(int, re.findall(r"`hours` at .* is (\d+)", message))) > 60
    # Each test alone can hold, and only the three together cannot.
    tests = ":- hours(2,X), hours(3,Y), X + Y > 10, X - Y > 4, X < %d."
    assert solve(rules % (tests % 8), people(3)).possible == ["over"]
    assert re.findall(r"\) is (.*)", refusal(rules % (tests % 9), people(3))) == ["8", "3"]


def test_a_long_filling_is_cut_short():
    assert "and 13 more" in refusal(':- #count{P : job(P,"b")} > 20.', people(40))


def test_a_subjective_constraint_rules_out_fillings_only_where_the_semantics_reads_its_atom():
    rules = 'e :- job(2,"a"). :- not &k{e}.'
    assert solve(rules, people()).views == []
    for semantics in ("k15", "s16"):
        assert "some `other` value" in refusal(rules, semantics=semantics)
    assert solve('e :- job(2,"a"). :- not &m{e}.', people(), semantics="k15").possible == ["e"]


def test_each_world_view_that_is_returned_is_checked():
    rules = 'a :- not &k{b}. b :- not &k{a}. :- %s, job(2,"a"), &k{%s}.'
    for atom in "ab":
        refusal(rules % (atom, atom))


def test_world_views_that_come_from_a_cluster_are_checked_too():
    class InTurn:
        capacity, has_worked = 2, False

        def map(self, work, parts, context):
            self.has_worked = True
            return [work(part, context) for part in parts]

    rules = 'e(P) :- job(P,"a"). e(P) :- hours(P,H), H > 3, P > 2. :- e(3), job(3,"b").'
    assert '(id 3) is "b"' in refusal(rules, people(4), cluster=(cluster := InTurn()))
    assert cluster.has_worked


def test_a_layer_that_is_solved_first_is_checked_too():
    refusal("""e(P) :- job(P,"a"). :- job(2,"b"). sure(P) :- &k{e(P)}.
               n(N) :- N = #count{P : sure(P)}. #show n/1.""")


def test_rules_that_cannot_rule_anything_out_watch_no_blank():
    rules = """e(P) :- job(P,"a"). in(P) :- e(P), not out(P). out(P) :- e(P), not in(P).
               {pick(P)} :- in(P). a(P); b(P) :- pick(P). 1 {c; d} 1. :- &k{e(2)}.
               e(P) :- person(P), #count{Q : e(Q)} >= 2.
               e(P) :- person(P), #sum{H,Q : hours(Q,H), e(Q)} >= 41. #show e/1."""
    assert solve(rules, people(hours=range(3))).answer.ground.blanks == []


@pytest.mark.parametrize(
    "rules",
    [
        '{pick(P)} :- job(P,"a"). :- #count{P : pick(P)} > 3.',
        '1 {on(P,1..3)} 1 :- job(P,"a"). :- #count{P : on(P,1)} > 3.',
        'on(P); off(P) :- job(P,"a"). :- #count{P : on(P)} > 3.',
        """on(P) :- job(P,"a"), not off(P). off(P) :- job(P,"a"), not on(P).
           :- #count{P : on(P)} > 3.""",
        """1 {on(P,"a"); on(P,"b")} 1 :- person(P). :- on(P,J), not job(P,J).
           :- #count{P : on(P,"a"), on(P,"b")} > 2.""",
        """1 {on(P,"a"); on(P,"b")} 1 :- person(P). off(P) :- on(P,J), job(P,J). :- off(P).
           many :- #count{P : on(P,"a")} > 3.""",
        '1 {on(P,1..3)} 1 :- person(P). :- job(P,"a"), on(P,C), on(P+1,C).',
    ],
)
def test_constraints_that_prune_only_choices_are_settled_in_a_few_rounds(rules, monkeypatch):
    monkeypatch.setattr(refinement, "MOST_ROUNDS", 0)
    assert len(solve(rules, people(40, job=["a", "b"])).views) == 1


def test_where_there_are_too_many_rounds_it_says_so(monkeypatch):
    monkeypatch.setattr(refinement, "MOST_ROUNDS", 0)
    rules = """{on(P)} :- person(P). off(P) :- on(P), job(P,"a"). off(P) :- not on(P), job(P,"b").
               :- #count{P : off(P)} > 0, person(2). tied :- off(_). :- tied."""
    assert "Too many blanks" in refusal(rules, people(12, job=["a", "b"]))


def test_a_proof_that_takes_too_long_ends_too(monkeypatch):
    monkeypatch.setattr(refinement, "MOST_CONFLICTS", 1000)
    rules = ":- #count{P,J : job(P,J)} > 40."
    assert "Too many blanks" in refusal(rules, people(40, job=["a", "b"]))


def random_rules(rng):
    def literal():
        atom = rng.choice([*"abcd" * 2, "-a", "x(1,1)", "x(1,2)", "x(2,1)", "x(2,3)", "t(2)"])
        return rng.choice(["", "", "", "not ", "not ", "not not "]) + atom

    def part():
        elements = "; ".join(f"{rng.choice([1, 1, 2, -1])},{n} : {literal()}" for n in range(3))
        total = f"#{rng.choice(['sum', 'count'])}{{{elements}}} {rng.choice(['>', '>', '<'])} 1"
        belief = f"{rng.choice(['', 'not '])}&{rng.choice('km')}{{{rng.choice('abcd')}}}"
        return rng.choices([literal(), belief, total, f"{literal()} : {literal()}"], [12, 2, 2, 1])[
            0
        ]

    def rule():
        one, two = rng.sample("abcd", 2)
        heads = [one, "-a", "", f"{one}; {two}", f"{{{one}; {two}}}", f"1 {{{one}; {two}}} 1"]
        head = rng.choices(heads, [8, 1, 2, 2, 3, 1])[0]
        return f"{head} :- {'; '.join(part() for _ in range(rng.randint(1, 2) + (not head)))}."

    return "\n".join(rule() for _ in range(rng.randint(3, 7)))


def reduct(rules, view, semantics):
    def replaced(found):
        negation, modality, atom = found.groups("")
        holds = atom in view[0] + view[1] * (modality == "m")
        if semantics in ("k15", "s16") and holds == (modality == "k"):
            return f"{negation or 'not not ' * (modality == 'm')}{atom}"
        return "#true" if holds != bool(negation) else "#false"

    return re.sub(r"(not )?&([km])\{(\w)\}", replaced, rules)


def without_belief_set(rules):
    """The fillings, as the values of both rows. None is a row that does not exist."""
    for first, second in itertools.product([1, 2, 3], [1, 2, 3, None]):
        control = clingo.Control(["--warn=none", "--eq=0"])
        control.add(f"{rules} x(1,{first})." + (f"t(2). x(2,{second})." if second else ""))
        control.ground([("base", [])])
        if not control.solve().satisfiable:
            yield first, second


def fillings_shown(message):
    rows = [[1, 2, 3], [1, 2, 3, None]]
    for row, said in re.findall(r"\(id (\d)\) (.*)", message):
        words = {"exists": [1, 2, 3], "does not exist": [None]}
        rows[int(row) - 1] = words.get(said) or [int(said.removeprefix("is "))]
    return set(itertools.product(*rows))


def test_random_programs_are_refused_exactly_when_a_filling_has_no_belief_set():
    table = Table({"id": [1, 2], "x": [None, None]}, ["id"], domains={"x": [1, 2, 3]}, optional={1})
    tables, seen = loaded(Case(["t("], {"t": table}, [])), Counter()
    for seed, semantics in zip(range(CASES // 2), itertools.cycle(SEMANTICS), strict=False):
        rules = random_rules(random.Random(seed))
        views = solve(rules, tables, semantics=semantics, evidence=True).views
        reducts = (reduct(rules, view, semantics) for view in views)
        excluded = [set(without_belief_set(text)) for text in reducts]
        where = f"seed {seed}, {semantics}\n{rules}"
        if any(excluded):
            shown = fillings_shown(refusal(rules, tables, semantics=semantics))
            assert any(shown <= own for own in excluded), where
            seen["refused"] += 1
        else:
            solution = solve(rules, tables, semantics=semantics)
            assert solution.views == views, where
            seen["checked"] += bool(views and solution.answer.ground.blanks)
    assert min(seen["refused"], seen["checked"]) > CASES / 20, seen


def test_a_result_is_not_reused_once_the_rules_are_no_longer_evidence():
    Path("t.csv").write_text("id,hours\n1,40\n2,\n")
    Path("rules.lp").write_text("q(P) :- hours(P,H), H >= 10. :- hours(P,H), H < 10.")
    pipeline = """{name: trial, stages: {t: {uses: load, path: t.csv, key: id},
        decide: {uses: solve, program: rules.lp, facts: {t: t}, verify: true, evidence: %s}}}"""
    Path("pipeline.yaml").write_text(pipeline % "true")
    kenflow.run("pipeline.yaml")
    Path("pipeline.yaml").write_text(pipeline % "false")
    with pytest.raises(InputError, match=r"t\.csv row 3 \(id 2\) is 9"):
        kenflow.run("pipeline.yaml")
