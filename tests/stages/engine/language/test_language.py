"""What `.lp` programs mean, and what is refused."""

from pathlib import Path

import pytest

from kenflow.schemas.errors import InputError
from support.solving import solve


def views(*described):
    """Each as "known atoms | possible atoms"."""
    sides = (text.partition("|")[::2] for text in described)
    return sorted((sorted(known.split()), sorted(possible.split())) for known, possible in sides)


MEANINGS = {
    "": [""],
    "p :- &k{p}.": ["", "p"],
    "p :- &m{p}.": ["", "p"],
    "p :- not &k{not p}.": ["", "p"],
    "a;b. a :- &k{b}. b :- &k{a}.": ["| a b", "a b"],
    "a :- not &k{b}. b :- not &k{a}.": ["a", "b"],
    "a;b. :- not &k{a}.": [],
    "p :- &m{q}, not q. q :- &m{p}, not p.": ["", "| p q"],
    "a;b. k :- &k{b}. :- a, k.": ["| a b", "b k"],
    "{a}. -a. x :- &m{a}.": ["-a"],
    "a. -a.": [],
    "a;b. a :- b. b :- a. x :- &k{a}.": ["a b x"],
    "a;b. x :- &k{~a}. y :- not not &m{ ~ ~ a}. z :- &m{not -a}.": ["y z | a b"],
    # Terms inside the braces
    "d(1). q(2). p(X) :- d(X), &k{q(X+1)}. #show p/1.": ["p(1)"],
    "q(2). q(-3). p(X) :- &k{q(X+1)}. n :- &k{q(-3)}. #show p/1. #show n/0.": ["p(1) p(-4) n"],
    "q(1). {q(2)}. k(X) :- &k{q(X)}. m(X) :- &m{q(X)}. #show k/1. #show m/1.": ["k(1) m(1) m(2)"],
    "q(2). a :- &k{q(1;2)}. b :- &k{q(3..4)}. c :- &k{q(1,1;2)}.": ["q(2) a c"],
    'q("a } b, &k{"). x :- &k{q("a } b, &k{")}. % &k{ ; \n #show x/0.': ["x"],
    "-q(f(1)). p(X) :- &k{ - q(f(X)) }. #show p/1.": ["p(1)"],
    "open(d1); open(d2). calm :- &k{not open(_)}. #show calm/0.": [""],
    "open(d1); open(d2). some :- &k{open(_)}. #show some/0.": ["some"],
    "e(1,a); e(1,b). {e(2,a)}. s(X) :- &k{e(X,_)}. #show s/1.": ["s(1)"],
    "e(f(2,a)). d(1..2). s(X) :- d(X), not &m{e(f(X+1,_))}. #show s/1.": ["s(2)"],
    # Recursion through the braces
    "d(1). p(X) :- d(X), &k{p(X)}. #show p/1.": ["", "p(1)"],
    "d(1). p(X) :- &k{d(X)}, &k{p(X)}. #show p/1.": ["", "p(1)"],
    "d(1). p(X) :- d(X), &k{q(X)}. q(X) :- p(X). #show q/1.": ["", "q(1)"],
    "n(0). n(X+1) :- &k{n(X)}, X < 2.": ["n(0) n(1) n(2)"],
    "l(0..1). n(0). n(X+1) :- n(X), &k{l(X)}. #show n/1.": ["n(0) n(1) n(2)"],
    # The rest of clingo's language
    "paid(bo). paid(cy); late(cy). good(X) :- paid(X). #show good/1.": ["good(bo) | good(cy)"],
    "p; q. -p :- q. #show -p/0.": ["| -p"],
    "a. {b}. #show.": [""],
    "a;b. #show. #show t : a. #show t : b. #show u(1) : a. #show 5.": ["5 t | u(1)"],
    "a;b. #show. #show k : &k{a}. #show m : &m{a}.": ["m"],
    "#const n = 2. p(1..n). x :- &k{p(n)}.": ["p(1) p(2) x"],
    "#external a. #external b. [true] #external c. [free] x :- &m{c}, not &m{a}.": ["b x | c"],
    "{a;b}. #edge (1,2) : a. #edge (2,1) : b. both :- a, b. x :- &m{both}.": ["| a b"],
    "d(1..2). {p(X)} :- d(X). all :- p(X) : d(X). x :- &m{all}. #show x/0.": ["x"],
    "{p(1..3)} = 2. n(N) :- N = #count{X : p(X)}. #show n/1.": ["n(2)"],
    "%* % *%\n b. *% a.": ["a"],
    "p(-2147483648). #program base().": ["p(-2147483648)"],
    "d(1). p(X) :- d(X)" + ", &k{p(X)}" * 8 + ". #show p/1.": ["", "p(1)"],
    "%* a %* nested *% &k{ *% a. #program base. b :- &k{a}.": ["a b"],
}


@pytest.mark.parametrize("engine", ["auto", "search"])
@pytest.mark.parametrize(("rules", "described"), MEANINGS.items())
def test_meaning(rules, described, engine):
    assert solve(rules, engine=engine).views == views(*described)


@pytest.mark.parametrize("semantics", ["k15", "s16", "faeel"])
def test_the_semantics_agree_on_the_programs_with_one_world_view(semantics):
    for rules, described in MEANINGS.items():
        if len(described) == 1:
            assert solve(rules, semantics=semantics).views == views(*described), rules


REFUSALS = {
    "a. x :- &k{a; b}.": "one literal",
    "x :- &k{a, b}.": "one literal",
    "x :- &k{a : b}.": "no condition",
    "x :- &k{}.": "an atom or `-atom`",
    "x :- &k{X > 1}.": "an atom or `-atom`",
    "x :- &k{not not not a}.": "at most two `not`",
    "x :- not not not &k{a}.": "at most two `not`",
    "x :- &k{&m{a}}.": "an atom or `-atom`",
    "&k{a} :- b.": "only in a rule's body",
    "x :- 1 { &k{a} }.": "aggregate",
    "x :- a : &k{b}.": "condition",
    "x :- &k{a.": "never closed",
    "x :- &sum{a}.": "only theory atoms",
    "{a}. :~ a. [1]": "weak constraints",
    "#minimize { 1 : a }.": "#minimize",
    "#script (python)": "never run",
    "#program step(t).": "only the `base` part",
    "p(@f(1)).": "external functions",
    "city(Oslo).": 'in quotes, "Oslo"',
    "p(X) :- not &k{q(X)}.": "`X` is an unsafe variable",
    "p :- &k{not q(Who)}.": "`Who` is an unsafe variable",
    "b :- a c :- &k{a}.": "full stop is missing",
    'a :- #include "rules.lp". b.': "syntax error",
    "q(_).": "`_` is an unsafe variable",
    "#show p/2000000000.": "arity",
    "a b.": "syntax error",
    "a :- b": "full stop",
    "x :- &k{p(1 2)}.": "syntax error",
    "p(.5).": "digits on both sides",
    "p(2026-02-30).": "not a date",
    "p(@min(1)).": "two values or more",
    "city(zoë).": "only in a string",
    'p("C:\\temp").': "backslash",
    "%* a": "never closed",
    "blocked(9223372036854775808).": "64 bits",
    '#include "absent.lp".': "absent.lp does not exist",
}


@pytest.mark.parametrize("semantics", ["g94", "s16"])
@pytest.mark.parametrize(("line", "reason"), REFUSALS.items())
def test_refusal_gives_the_line_and_quotes_it(line, reason, semantics):
    with pytest.raises(InputError) as raised:
        solve(f'first("é") :-\n   not &k{{\n second }}.\n{line}\n', semantics=semantics)
    message = str(raised.value)
    assert "rules.lp:4:" in message
    assert reason in message
    assert f"\n    {line}\n" in message
    assert "__kenflow" not in message


def test_a_column_counts_the_users_own_characters():
    with pytest.raises(InputError, match=r"rules\.lp:1:33: `Y`"):
        solve('p("é") :- not &k{ q(1) }, not r(Y).')


def test_an_error_names_the_right_one_of_several_files():
    Path("sub").mkdir()
    Path("one.lp").write_text('a.\n#include "sub/two.lp".\n')
    Path("sub/two.lp").write_text('#include "../one.lp".\nb :- &k{a}.\n')
    assert solve([Path("one.lp"), Path("one.lp")]).known == ["a", "b"]
    Path("three.lp").write_text("\n\nc(X).")
    with pytest.raises(InputError, match=r"^three\.lp:3:3"):
        solve([Path("one.lp"), Path("three.lp")])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_rules_as_windows_saves_them(encoding):
    assert solve('% é\r\np("Zoë").\r\n\tq :- &k{p("Zoë")}.\r\n'.encode(encoding)).known == [
        'p("Zoë")',
        "q",
    ]


def test_constants():
    rules = "#const n = 1. p(n, who)."
    assert solve(rules, constants={"n": 3, "who": '"Ann"'}).known == ['p(3,"Ann")']
    for bad in ("Ann", "9223372036854775808", "2026-13-01", "é", "", "1. more", "1\\0", "a+1"):
        with pytest.raises(InputError, match="The constant `n` cannot be"):
            solve(rules, constants={"n": bad})


def test_warnings():
    (misspelt,) = solve("flagged(ann). p(ann).\nclear(P) :- p(P), not &k{flaged(P)}.").warnings
    assert "rules.lp:2:" in misspelt
    assert "`flaged/1` is never defined" in misspelt
    assert "Did you mean `flagged/1`?" in misspelt
    (dropped,) = solve("load(t1,10,0). load(t2,3,0). rate(T,W/H) :- load(T,W,H).").warnings
    assert "an instance of this rule was dropped" in dropped
    assert len(solve("p(1..2000,0). u(a). q(X/Y) :- p(X,Y). r(Z+1) :- u(Z).").warnings) == 2
    assert (
        "No rule uses the constant `limt`" in solve("p(limit).", constants={"limt": 1}).warnings[0]
    )
    assert solve("a. b :- &k{a}, not &m{-a}. #defined -a/0.").warnings == []


def test_result_tables():
    rules = r"""p(10). p(2). {p(3)}. -p(1). p("a\\b\n", f(x, "y")). r. m(1; "one").
                #show p/1. #show -p/1. #show p/2. #show r/0. #show m/1. #show none/1."""
    tables = {name: table.to_pydict() for name, table in solve(rules).answer.tables.items()}
    one = {"status": ["known"], "world_view": [1]}
    assert tables == {
        "p_1": {
            "arg1": [2, 3, 10],
            "status": ["known", "possible", "known"],
            "world_view": [1] * 3,
        },
        "p_2": {"arg1": ["a\\b\n"], "arg2": ['f(x,"y")'], **one},
        "neg_p": {"arg1": [1], **one},
        "r": one,
        "m": {"arg1": ["1", "one"], "status": ["known"] * 2, "world_view": [1] * 2},
        "none": {"arg1": [], "status": [], "world_view": []},
    }


def test_world_views_are_numbered_in_the_tables():
    tables = solve("p(1) :- not &k{p(2)}. p(2) :- not &k{p(1)}.").answer.tables
    assert tables["p"]["world_view"].to_pylist() == [1, 2]
    assert sorted(tables["p"]["arg1"].to_pylist()) == [1, 2]


def test_a_clash_of_table_names_is_refused():
    with pytest.raises(InputError, match="both be the result table `neg_p`"):
        _ = solve("-p. neg_p.").answer.tables
