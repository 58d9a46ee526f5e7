"""`kenflow verify` passes true answers, fails forged ones, and knows what it cannot tell."""

import ast
import hashlib
import random
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kenflow as api
from kenflow.stages.engine.answers.answer import Answer
from kenflow.stages.store.layout import Store
from kenflow.stages.store.solves import read_run
from kenflow.stages.verify import limits
from kenflow.stages.verify.limits import Effort
from support.outside import ROOT
from support.seeds import PROGRAMS
from support.verifying import forged, sampled, stored, verified, with_first

pytestmark = pytest.mark.filterwarnings("ignore::kenflow.KenflowWarning")

PEOPLE = {
    "id": list(range(1, 13)),
    "job": ["cook", None, "vet", "cook"] * 3,
    "age": [30, 40, None] * 4,
    "boss": [1, 1, 2, 2, 3, 3] * 2,
}
COOKS = 'cook(P) :- job(P,"cook"), age(P,A), A > 17.'
ASK = COOKS + "ask(P) :- person(P), &m{cook(P)}, not &k{cook(P)}."


def over_people(rules, more=None, **options):
    return stored(rules, {"person": PEOPLE} | (more or {}), **{"keys": {"person": "id"}} | options)


@pytest.mark.slow
def test_an_altered_answer_fails_even_with_its_digest_altered_to_match(kenflow):
    solve = over_people(ASK)
    assert "Trusted" in kenflow("verify").stdout
    file = solve.results["cook"]
    pq.write_table(with_first("status", "possible")(file.read()), file.path)
    assert "not the file that the run recorded" in kenflow("verify", status=3).stdout

    for path in Path(".kenflow/traces/files").iterdir():
        table, digest = pq.read_table(path), hashlib.sha256(file.path.read_bytes()).hexdigest()
        rows = [r | {"digest": digest} if r["name"] == "cook" else r for r in table.to_pylist()]
        pq.write_table(pa.Table.from_pylist(rows, table.schema), path)
    (stage,) = kenflow.json("verify", solve.run_id, status=3)["stages"]
    assert stage["faults"][1:] == ["cook(1) is stored as possible, and clingo finds it known"]


@pytest.mark.parametrize(
    "change",
    [
        with_first("status", "possible"),
        with_first("status", "no"),
        with_first("status", "sure"),
        with_first("arg1", 99),
        with_first("arg1", None),
        with_first("world_view", 2),
        lambda table: table[1:],
        lambda table: pa.concat_tables([table, table[:1]]),
        lambda table: table.drop_columns("arg1"),
        lambda table: table.drop_columns("status"),
    ],
)
def test_forgeries_fail_though_the_atoms_in_braces_are_hidden(change):
    solve = over_people(ASK + "#show ask/1.")
    assert verified(forged(solve, "ask", change)).verdict == "failed"


def test_a_false_count_of_world_views_fails():
    solve = stored("a :- not &k{b}. b :- not &k{a}. #show.")
    assert "there is no other world view" in verified(solve).proved
    for changes in ({"world_views": 0}, {"world_views": 1}, {"world_views": 3}, {"more": True}):
        assert verified(solve._replace(**changes)).verdict == "failed"
    assert verified(stored("a;b. :- not &k{a}.")).proved == ["there is no world view"]


@pytest.mark.parametrize(
    ("rules", "semantics", "proved", "not_proved"),
    [
        ("{a}. b :- &m{a}.", "faeel", "foundedness", None),
        ("{a}. p :- a. p :- &m{p}.", "faeel", "g94 world view", "foundedness"),
        ("p :- &m{q}, not q. q :- &m{p}, not p.", "s16", "maximality", None),
        ("a;b. :- not &k{a}.", "k15", "no other world view", None),
    ],
)
def test_it_says_what_each_semantics_leaves_open(rules, semantics, proved, not_proved):
    row = verified(stored(rules, semantics=semantics))
    assert row.verdict == "verified"
    assert proved in " ".join(row.proved)
    assert not_proved in row.not_proved[0] if not_proved else not row.not_proved


@pytest.mark.parametrize(
    "rules",
    [
        'p(a). {p("a")}. p(1). p("1"). p(f(1,"x")). -q(1). r. r(1). s("a\\"b\\n").',
        "{a;b}. #show 1 : a. #show 1 : b. #show (1,2) : &m{a}. #show t(X) : X = 1..2, a. #show.",
        "open(d1); open(d2). calm :- &k{not open(_)}. some :- &k{open(_)}.",
        "d(1). q(2). p(X) :- d(X), &k{q(X+1)}. r(X) :- q(X+1). s(X) :- 1 < X+1 < 5.",
        "#external a. #external b. [true] #external c. [free] d :- b, &m{c}, not a.",
        "{e(1,2); e(2,1)}. #edge (X,Y) : e(X,Y). both :- e(1,2), e(2,1). #const n = 2. v(n*n).",
        "v(2**3; 2** -1; 0** -1; -2**3; 7/2; 7\\2; |-3|; 1-a; -(1+2)).",
        "{a(1..60)}. k(X) :- &m{a(X)}. n(N) :- N = #sum{X*X : k(X)}. #show n/1.",
        "a(X) :- X = 1..60, not &k{b(X)}. b(X) :- X = 1..60, not &k{a(X)}. x :- a(1). #show x/0.",
        "n(1..80). {a(X)} :- n(X). b(X) :- a(X), not &k{a(X)}. c(X) :- b(X), &m{b(X)}.",
    ],
)
def test_the_whole_language_passes(rules):
    row = verified(stored(rules, world_views=3))
    assert (row.verdict, row.not_proved) == ("verified", [])


def test_a_program_that_clasps_preprocessing_gets_wrong():
    rules = "a; c; b. 0{c}3. b :- not a, not not &k{c}. 0{c}3 :- not b, &k{a}."
    assert verified(stored(rules, semantics="k15")).verdict == "verified"


def test_xlog_passes():
    Path("rules.xlog").write_text(
        "hit(P) :- job(P, cook). sure(P) :- person(P), know hit(P). n(count(P)) :- sure(P).\n"
        "?- n(N). ?- sure(P)."
    )
    assert verified(over_people("rules.xlog")).verdict == "verified"


@pytest.mark.parametrize(
    ("rules", "value"),
    [
        ("p(X*X) :- t(X).", 100_000),
        ("p(X) :- t(X), X * X > 2000000000.", 100_000),
        ("p(S) :- S = #sum{X,1 : t(X); X,2 : t(X)}.", 2**31 - 5),
        ("p(X) :- t(X), X < 7.", -(2**40)),
        ("p(X/2) :- t(X).", 2**40),
        ("p(|X|) :- t(X).", -(2**31)),
        ("p(X) :- t(X-1).", 2**31 - 1),
        ("p(M) :- M = #min{X : t(X); 3}.", -(2**40)),
    ],
)
def test_values_past_32_bits_are_checked(rules, value):
    solve = stored(rules, {"t": {"x": [value]}})
    assert verified(solve).verdict == "verified"
    assert verified(forged(solve, "p", with_first("arg1", 3))).verdict == "failed"


def test_wide_literals_and_constants():
    rules = (
        "t(7; -5000000000). #const big = 5000000000. #const n = 100000. "
        "a :- t(given). b(X) :- t(X), X < 3. c(big + 1). d(n * n). e(given - 1). f(big)."
    )
    assert verified(stored(rules, constants={"given": -5_000_000_000})).verdict == "verified"


def test_a_stage_in_another_process_can_be_verified():
    Path("rules.lp").write_text("{a}. #show.")
    Path("pipeline.yaml").write_text(
        "name: trial\nstages:\n  decide: {uses: solve, program: rules.lp, timeout: 10m}\n"
    )
    (solve,) = read_run(Store.open(None, create=True), api.run("pipeline.yaml").run_id).solves()
    assert "there is no other world view" in verified(solve).proved


def test_wide_ids_that_are_only_matched_are_checked():
    people = PEOPLE | {"id": [2**40 + n for n in PEOPLE["id"]]}
    solve = stored(ASK, {"person": people}, keys={"person": "id"})
    assert verified(solve).verdict == sampled(solve).verdict == "verified"
    assert verified(forged(solve, "ask", lambda table: table[1:])).verdict == "failed"


def test_outputs_and_bounds():
    solve = over_people(
        COOKS + "pay(P,B,5) :- cook(P), boss(P,B). pay(P,B,-2) :- boss(P,B), not cook(P).",
        outputs={"pay": {"columns": ["id", "boss", "sum"]}, "cook": {"over": "person"}},
        bounds={
            "spend": {"sum": "pay.sum", "by": "boss"},
            "cooks": {"count": "cook"},
            "teams": {"count": "cook", "by": "boss"},
        },
    )
    row = verified(solve)
    assert "the bounds `cooks`, `spend`" in row.proved
    assert "`teams`" in row.not_proved[0]
    assert "`spend`, boss 1 is" in verified(forged(solve, "spend", with_first("max", 99))).faults[0]
    assert sampled(solve).verdict == "verified"


@pytest.mark.parametrize(
    ("rule", "nodes"), [("out(B) :- r(B).", 300), ("out(B) :- r(B), not r(B+1).", 14)]
)
def test_a_graph_of_many_uncertain_links(rule, nodes):
    links = "".join(f"{{ link({n // 2},{n}) }}." for n in range(2, nodes))
    rules = f"{links} r(1). r(B) :- r(A), link(A,B). {rule} #show out/1."
    solve = stored(rules, bounds={"reached": {"count": "out"}})
    assert "the bounds `reached`" in verified(solve).proved
    for name, change in (("reached", with_first("max", 7)), ("out", lambda table: table[:-1])):
        assert verified(forged(solve, name, change)).verdict == "failed"


def test_a_sample_is_seeded_and_sees_a_forged_row_only_if_it_draws_it():
    wrong = forged(over_people(ASK), "cook", with_first("status", "possible"))
    verdicts = [sampled(wrong, seed).verdict for seed in range(8)]
    assert set(verdicts) == {"verified", "failed"}
    assert verdicts == [sampled(wrong, seed).verdict for seed in range(8)]


@pytest.mark.parametrize(
    ("rules", "outcome"),
    [
        ("led(P) :- boss(P,B), cook(B).", "`led`, which joins"),
        ("n(N) :- N = #count{P : ask(P)}.", "`n`, which joins"),
        ("vip(1;2;3). :- vip(P), not person(P). star(P) :- vip(P), not cook(P).", "other keys"),
        ("busy(P) :- cook(P), visit(P,_).", "other keys"),
        ("{rain}. wet(P) :- cook(P), rain.", "other keys"),
        (":- #count{P : cook(P)} > 4.", "no sample is sound"),
        ("{rain}. wet(P) :- cook(P), rain. :- wet(P), boss(P,1).", "no sample is sound"),
        ("{rain}. wet(P) :- cook(P), rain. -wet(1).", "no sample is sound"),
        ("{rain}. odd(P) :- rain, boss(P,3), not odd(P).", "no sample is sound"),
    ],
)
def test_rows_that_the_rules_join_stay_together(rules, outcome):
    solve = over_people(
        ASK + rules, {"visit": {"who": [1, 1, 2, 9], "day": [1, 2, 3, 4]}}, evidence=True
    )
    for seed in range(3):
        row = sampled(solve, seed)
        assert row.verdict == "verified"
        assert outcome in " ".join(row.proved + row.not_proved)


def random_rule(rng):
    def atom(names, variables="PPPPQ2"):
        name = rng.choice(names)
        return name if name in "gh" else f"{name}({rng.choice(variables)})"

    def literal():
        inner = atom(["a", "b", "-a", "cook", "cook", "g", "h", "vip"])
        return rng.choice(["{}", "{}", "not {}", "&k{{{}}}", "not &m{{{}}}"]).format(inner)

    body = [literal() for _ in range(rng.randint(1, 2))]
    head = atom(["a", "a", "b", "b", "-a", "g"], "P")
    head = rng.choice(["{}", "{}", "{}", "{{{}}}", "{};b(P)", "1{{{};b(P)}}1", ""]).format(head)
    binder = "boss(P,Q)" if "Q" in "".join(body) else rng.choice(["person(P)", "vip(P)"])
    return f"{head} :- {binder}, {', '.join(body)}."


@pytest.mark.slow
def test_no_sample_of_a_random_program_raises_a_false_alarm():
    drawn, programs = 0, PROGRAMS // 50
    people = {name: cells[:6] for name, cells in PEOPLE.items()}
    for seed in range(programs):
        rng = random.Random(seed)
        rules = [COOKS, "vip(1;5;9). {h}.", *(random_rule(rng) for _ in range(rng.randint(1, 4)))]
        semantics = rng.choice(["g94", "k15", "s16", "faeel"])
        options = {"keys": {"person": "id"}, "semantics": semantics, "world_views": 2}
        row = sampled(stored("\n".join(rules), {"person": people}, **options), seed, keys=2)
        assert not row.faults, f"seed {seed}, {semantics}:\n" + "\n".join(rules)
        drawn += bool(row.sampled_keys)
    assert programs / 5 < drawn < programs


def test_too_much_is_not_a_failure():
    solve = over_people(ASK + ":- #count{P : cook(P)} > 4.", evidence=True)
    row = verified(solve, facts_without_sampling=0, facts=10)
    assert row.verdict == "cannot_check"
    assert "no sample is sound" in row.not_proved[0]
    assert verified(solve, ground_literals=0).verdict == "cannot_check"
    wide = stored("{p(X,1..300)} :- t(X).", {"t": {"x": range(100)}})
    assert verified(wide, ground_literals=10_000, sampled_keys=3).sampled_keys == 3


def test_a_stage_that_verifies_publishes_no_wrong_answer(monkeypatch):
    Path("rules.lp").write_text("{p(1..3)}. q(X) :- &m{p(X)}.")
    Path("pipeline.yaml").write_text(
        "name: trial\nstages:\n  decide: {uses: solve, program: rules.lp, verify: true}\n"
        "  out: {uses: export, input: decide.q, path: out.csv}\n"
    )
    for _ in ("solved", "reused"):
        api.run("pipeline.yaml")
        Path("out.csv").unlink()
    right = Answer.tables.func
    wrong = property(lambda self: right(self) | {"q": right(self)["q"][1:]})
    monkeypatch.setattr(Answer, "tables", wrong)
    with pytest.raises(api.AuditError, match="verify-decide"):
        api.run("pipeline.yaml", force=True)
    assert not Path("out.csv").exists()
    rows = api.open_store().query("select stage, verdict from verifications order by verdict")
    assert rows.to_pydict() == {
        "stage": ["decide"] * 3,
        "verdict": ["failed", "verified", "verified"],
    }


def test_a_stage_that_cannot_be_verified_publishes_nothing(monkeypatch):
    Path("rules.lp").write_text("{p(1..3)}. q(X) :- &m{p(X)}.")
    Path("pipeline.yaml").write_text(
        "name: trial\nstages:\n  decide: {uses: solve, program: rules.lp, verify: true}\n"
        "  out: {uses: export, input: decide.q, path: out.csv}\n"
    )
    monkeypatch.setattr(limits, "Effort", lambda: Effort(ground_literals=1))
    with pytest.raises(api.AuditError, match=r"(?s)verify-decide.*too much.*turn `verify` off"):
        api.run("pipeline.yaml")
    assert not Path("out.csv").exists()


def test_it_uses_none_of_the_solver():
    solver = {"solving", "joins", "kernels", "answers", "grounding", "staged_grounding", "native"}
    solver |= {"exact", "guards"}
    numbers = {"arithmetic", "values", "enclosures", "formulas"}
    for path in (ROOT / "stages/verify").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                assert not solver & {*(node.module or "").split("."), *(a.name for a in node.names)}
                assert node.level == 1 or not numbers & {*(node.module or "").split(".")}
    # The front end that it shares must not call the solver either, and plain rules need no z3.
    over_people(ASK)
    probe = (
        "import kenflow.kernels.device.libraries as ours\n"
        "ours.load_library = None\n"
        "import sys; sys.modules['z3'] = None\n"
        "from kenflow.flows.cli.main import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", probe, "verify"], capture_output=True, text=True)
    assert "solve: verified" in done.stdout, done.stderr


def test_a_verification_keeps_the_time_limit_unless_all_is_asked_for():
    solve = over_people(ASK)
    solve = solve._replace(settings=solve.settings.model_copy(update={"time_limit": 1e-9}))
    row = verified(solve)
    assert row.verdict == "cannot_check"
    assert "time limit of 1e-09 s" in row.not_proved[0]
    assert verified(solve, **limits.EVERYTHING._asdict()).verdict == "verified"
