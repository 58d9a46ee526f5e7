import itertools
from pathlib import Path

import pyarrow as pa
import pytest

from kenflow.schemas.errors import InputError
from support.loading import load
from support.solving import solve

STAFF = 'pay(1, sales, 10). pay(2, sales, 10). pay(3, sales, 40). pay(4, "R&D", -5).\n'


def xlog(*texts, tables=None, **settings):
    paths = [Path(f"rules{number or ''}.xlog") for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return solve(paths, tables, **settings)


@pytest.mark.parametrize(
    ("rules", "known"),
    [
        ("// none\n", ""),
        ("pred r(). p(). q() :- p(), not r(). // q() :- r().", "p q"),
        ("n(1). n(2). n(3). b(X) :- n(X), X >= 2, X != 3. e(X) :- n(X), X == 1. ?- b(X).", "b(2)"),
        ("n(7). v(A,B) :- n(X), A is 1 + X * 2 - 3, B is (X - 1) / 4 % 2. ?- v(A,B).", "v(12,1)"),
        ("n(-7). v(A,B) :- n(X), A is abs(X)-1, B is pow(cast(X, i64), 2). ?- v(_,_).", "v(6,49)"),
        ("n(7). v(A) :- n(X), A is min(X, 3) + max(-X, 2). ?- v(A).", "v(5)"),
        ("pred n(f64). n(-0.50). v(A) :- n(X), A is max(X, -1) / 4, X < 3. ?- v(A).", "v(-0.125)"),
        (
            "n(7). v(A,B) :- n(X), A is cast(X, f64)/2, B is round(sqrt(X), 1). ?- v(_,_).",
            "v(3.5,2.6)",
        ),
        ("n(5, 5). v(A,B) :- n(X,Y), A is X/2, B is Y/2. pred n(f64, u32). ?- v(_,_).", "v(2.5,2)"),
        ("d(2026-03-01). v(A) :- d(D), A is D - 2026-01-31. ?- v(A).", "v(29)"),
        ("n(1, 0.1). n(2, 0.2). t(sum(X)) :- n(_, X). ?- t(S).", "t(0.3)"),
        ("p(1,2). p(2,2). p(3,4). ?- p(1, X).", "p(1,2)"),
        ("p(1,2). p(2,2). p(3,4). ?- p(X, X). ?- p(_, 4).", "p(2,2) p(3,4)"),
        ("n(1). k(X) :- know n(X). other(X) :- k(X).", "k(1)"),
        ("n(1). e(1,2). n(2). leaf(X) :- n(X), not possible e(X, _).", "leaf(2)"),
        ("possible(know). pred(007). domain(X) :- know possible(X). ?- domain(X).", "domain(know)"),
        ('a(x). b("x"). a(y). c(V) :- a(V), b(V). ?- c(V). ?- a(y).', 'a(y) c("x")'),
        ('s("C:\\temp%//é[1.5]").', 's("C:\\\\temp%//é[1.5]")'),
        ('p(zed). p("amy"). f(min(X)) :- p(X). ?- f(X).', 'f("amy")'),
        ('p(other). q("other"). r(X) :- p(X), q(X). ?- r(X).', 'r("other")'),
        ("p(other).", "p(other)"),
        ("d(1). e(1,1). e(1,2). c(count(X)) :- d(X), not not e(X,_). ?- c(N).", "c(1)"),
        ("domain id: u32. pred p(id, ok: bool). p(1, true).", "p(1,true)"),
        (STAFF + "t(D, count(E), sum(S)) :- pay(E,D,S). ?- t(sales,N,S).", "t(sales,3,60)"),
        (STAFF + "t(D, sum(S)) :- pay(_,D,S). ?- t(D,S).", 't("R&D",-5) t(sales,60)'),
        (STAFF + "t(min(S), max(S)) :- pay(_,_,S). ?- t(A,B).", "t(-5,40)"),
        (STAFF + "t(count(E)) :- pay(E,_,S), S > 99. ?- t(N).", ""),
        (STAFF + "t(count(E)) :- know pay(E,_,S), not know pay(E,_,10).", "t(2)"),
    ],
)
def test_the_language(rules, known):
    solution = xlog(rules)
    assert (solution.known, solution.warnings) == (known.split(), [])


def test_every_chain_of_two_modals():
    Path("open.lp").write_text("{ t(some) }. t(all).")
    chains = list(itertools.product(*[["", "not"], ["know", "possible"]] * 2, ["", "not"]))
    rules = [f"c({n}, X) :- v(X), {' '.join(chain)} t(X)." for n, chain in enumerate(chains)]
    Path("chains.xlog").write_text("v(none). v(some). v(all)." + "\n".join(rules))
    expected = []
    for number, (first, _, second, inner, third) in enumerate(chains):
        for value, truths in {"none": [False], "some": [False, True], "all": [True]}.items():
            holds = (all if inner == "know" else any)(truth != bool(third) for truth in truths)
            expected += [f"c({number},{value})"] * (holds ^ bool(first) ^ bool(second))
    assert solve([Path("open.lp"), Path("chains.xlog")]).known == sorted(expected)


def test_the_mode_is_the_flag_then_the_pragma_then_faeel():
    circular, g91 = "p() :- know p().", "#pragma epistemic_mode = g91\n"
    assert len(xlog(circular).views) == 1
    assert len(xlog(g91 + circular).views) == len(xlog(circular, g91).views) == 2
    assert len(xlog(g91 + circular, semantics="faeel").views) == 1
    with pytest.raises(InputError, match=r"rules1\.xlog:1:26: rules\.xlog sets another mode"):
        xlog(g91, g91.replace("g91", "faeel"))


def test_a_query_with_no_answer_has_a_table_and_a_declaration_needs_no_facts():
    solution = xlog("pred p(u32, u32). q(X) :- p(X, _). ?- p(1, X).")
    assert {name: len(table) for name, table in solution.answer.tables.items()} == {"p": 0}
    assert solution.warnings == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_as_windows_saves_it(encoding):
    text = '#pragma epistemic_mode = g91\r\n// é\r\np("Zoë").\r\n'
    assert xlog(text.encode(encoding)).known == ['p("Zoë")']


def test_tables_are_checked_and_their_text_equals_symbols():
    tables = {"pay": pa.table({"id": [1, 2], "dept": ["sales", "legal"], "sum": [5, -1]})}
    rule = "seller(E) :- know pay(E, sales, _)."
    assert xlog(f"pred pay(u32, symbol, i32). {rule}", tables=tables).known == ["seller(1)"]
    for types, message in (
        ("u32, symbol, u32", "Column `sum` .* -1 is no `u32`"),
        ("u32, bool, i32", 'Column `dept` .* "sales" is no `bool`'),
        ("symbol, symbol, i32", "Column `id` .* 1 is no `symbol`"),
        ("u32, symbol", "`pay/3` has another number of arguments"),
    ):
        with pytest.raises(InputError, match=message):
            xlog(f"pred pay({types}).", tables=tables)


@pytest.mark.parametrize(
    ("rules", "column", "message"),
    [
        ("0.3::rain().", 1, "probabilistic facts"),
        ("evidence(rain(), true).", 1, "probabilistic facts"),
        ("p(2026-02-30).", 3, "not a date"),
        ("pred p(i64). p(1.5).", 14, "1.5 is no `i64`"),
        ("t(logsumexp(X)) :- p(X).", 3, "not supported"),
        ("p([1, 2]).", 3, "lists"),
        ("use graph.", 1, "imports"),
        ("func twice(X) = X * 2.", 1, "functions of your own"),
        ("#pragma prob_engine = mc", 9, "the only pragma"),
        ("#pragma epistemic_mode = k15", 26, "`faeel` or `g91`"),
        ("pred p(u23).", 8, "Did you mean `u32`?"),
        (
            "pred p(u32). p(-1).",
            14,
            "-1 is no `u32`, as argument 1 of `pred p(u32)` at rules.xlog:2",
        ),
        ("pred p(u32). p(bo).", 14, '"bo" is no `u32`'),
        ("pred p(u32). p(1, 2).", 14, "another number of arguments"),
        ("pred p(u32). pred p(i32).", 19, "differs from this"),
        ("pred p(u64). p(9223372036854775808).", 16, "out of range"),
        ("city(Oslo).", 6, 'write it in quotes, "Oslo"'),
        ("p(X) :- not know q(X).", 3, "`X` is an unsafe variable"),
        ("t(count(Y)) :- p(X).", 9, "does not bind `Y`"),
        ("t(sum(1)) :- p(X).", 3, "takes one variable"),
        ("t(Y) :- p(X), Y is sine(X).", 20, "no function `sine`"),
        ("p :- q().", 3, "`(`, even with no arguments"),
        ("p(1) q(2).", 6, "expected a full stop"),
        ("p(1)", 5, "before the end of the file"),
        ("% note", 1, "starts with `//`"),
        ('p("open).', 3, "not closed"),
    ],
)
def test_a_refusal_quotes_the_users_line(rules, column, message):
    with pytest.raises(InputError) as refusal:
        xlog(f"first().\n{rules}")
    assert str(refusal.value).startswith(f"rules.xlog:2:{column}: ")
    assert message in str(refusal.value)
    assert f"\n    {rules}\n" in str(refusal.value)


def test_other_is_text_like_any_and_missing_is_not():
    tables = {"t": pa.table({"id": [1, 2, 3], "kind": ["other", "missing", None]})}
    solution = xlog("o(I) :- t(I, other). m(I) :- t(I, missing).", tables=tables)
    assert solution.known == ["m(3)", "o(1)"]
    assert "put it in quotes" in solution.warnings[0]


def test_an_anonymous_variable_projects_under_an_aggregate_too():
    Path("open.lp").write_text("flag(ann,yes). flag(bo,yes); flag(bo,no).")
    Path("count.xlog").write_text(
        "k(count(P)) :- know flag(P,_). m(count(P)) :- possible flag(P,_)."
    )
    assert solve([Path("open.lp"), Path("count.xlog")]).known == ["k(2)", "m(2)"]


def test_undefined_arithmetic_inside_min_drops_the_instance():
    solution = xlog("p(0). q(Y) :- p(X), Y is min(7 / X, 3). ?- q(Y).")
    assert (solution.known, len(solution.warnings)) == ([], 1)


def test_a_term_that_is_nested_without_end():
    with pytest.raises(InputError, match="nested too deeply"):
        xlog("p(" * 5000 + ")" * 5000 + ".")


def test_a_warning_names_the_users_line():
    (warning,) = xlog("flagged(1).\nclear() :- not know flaged(1).").warnings
    assert warning.startswith("rules.xlog:2:21: `flaged/1` is never defined")


def test_a_column_that_is_declared_f64_has_no_whole_blanks():
    rules, content = "pred v(u32, f64). z(P) :- v(P,V), V > 3, V < 4. ?- z(P).", "id,v\n1,5\n2,\n"
    with pytest.raises(InputError, match="Give it `type: decimal`"):
        xlog(rules, tables={"t": load(content, key="id").table})
    table = load(content, key="id", columns={"v": {"type": "decimal"}}).table
    assert xlog(rules, tables={"t": table}).possible == ["z(2)"]
