"""The parser, the printer and the expansion of pools, with clingo's own parser as the judge."""

import itertools
import re
from pathlib import Path

import clingo
import numpy as np
import pytest
from clingo import ast

from kenflow.schemas.errors import InputError
from kenflow.stages.engine.core.names import Constant
from kenflow.stages.engine.language import parser
from kenflow.stages.engine.language.arithmetic import ARITHMETIC, UndefinedError
from kenflow.stages.engine.language.expansion import expand
from kenflow.stages.engine.language.printer import Printed
from kenflow.stages.engine.language.source import Source, read_out, rules_in
from kenflow.stages.engine.language.tree import Operation, PlainFacts, Rule, Unread
from kenflow.stages.engine.language.values import evaluate
from support.fuzzing import assert_survives, mutant, words
from support.solving import solve

PROGRAMS = [
    b'a : b, c; d | -e(1) :- f(X), not g(_), not not h("x\\n\\"", #inf). :- . i :- .',
    b"1 < { a(X) : b(X), X != 2; not c } != 2 :- d. { e } 1. #count{ 1,X : f(X) : g(X); : h } = 1.",
    b":- not 1 #sum+{ X,a : p(X), not q; 2; : r } <= Y, s(Y); t(Z) : u(Z), 1 < Z; N = #min{}.",
    b"p(-2**2, 2**-X**3, ~X+2, -X*2, 1..2..X, 1+2..3^4?5&6, |X|-|X;2|, 7/2\\3, 0x1F) :- q(X).",
    b"p((1,), (), (1,2), (1;2,3), -f(a;b,c), _'a) :- 1 < X < 3 == 4 <> 5, not X = 1, not #false.",
    b"#show. #show a/1. #show -a/1. #show f(X) : a(X). #show a/1+2. #defined -b/2. not a; 1 < 2.",
    b"#const n = f(1,(2,)). #const m = 2*n. [override] #external a(1;2) : b. [free] #external c.",
    b"#edge (1,2; X,4) : a(X). %* b. %* c. *% *% d. % e.\n a(1;2) : b(1;2); c :- d(1;2) : e(3;4).",
    b"{ a(1;2) : b(1;2) } (1;2) :- #count{ (1;2) : d(1;2) } (3;4), e((5;6), 7).",
]
WORDS = words(b". .. , ; : :- | ( ) { } - + * ** = < not #count #show #true X _ 0 a [ ] %")
# kenflow's integers are wider than clingo's, and clingo alone reads `#showa/1` as two words.
BEYOND_CLINGO = re.compile(rb"\d\.\d|\w{9}|#show\w|\x00|\r")


def source(text):
    return Source.parse(Path("rules.lp"), text.encode())


def as_clingo_reads(text, unpool=False):
    """Its statements in one spelling, or None if it refuses them."""
    nodes = []
    try:
        ast.parse_string(text, nodes.append, logger=lambda _code, _message: None)
    except RuntimeError:
        return None
    nodes = [
        node for node in nodes if node.ast_type not in (ast.ASTType.Comment, ast.ASTType.Program)
    ]
    texts = [str(_Plain()(new)) for node in nodes for new in (node.unpool() if unpool else [node])]
    return sorted(set(texts))


class _Plain(ast.Transformer):
    """Evens out what the tree does not keep, since it means the same."""

    def visit_UnaryOperation(self, node):
        node = node.update(**self.visit_children(node))
        inner = node.argument
        if node.operator_type != ast.UnaryOperator.Minus:
            return node
        if re.fullmatch(r"-?\d+", str(inner)):
            return ast.SymbolicTerm(node.location, clingo.Number(-int(str(inner))))
        is_twice = inner.ast_type == node.ast_type and inner.operator_type == node.operator_type
        return inner.argument if is_twice else node

    def visit_Literal(self, node):
        is_idle = (
            node.atom.ast_type == ast.ASTType.Comparison and node.sign == ast.Sign.DoubleNegation
        )
        return node.update(**self.visit_children(node), sign=0 if is_idle else node.sign)

    def visit_Variable(self, node):
        return node.update(name=node.name.partition("'")[0])


def test_the_parser_takes_what_clingo_takes_and_means_the_same():
    def attempt(content):
        if BEYOND_CLINGO.search(content) or not content.isascii() or content.count(b";") > 14:
            return
        text = content.decode()
        if len(text) > 500 or (theirs := as_clingo_reads(text, unpool=True)) is None:
            with pytest.raises(InputError) as refusal:
                source(text if len(text) <= 500 else ".")
            raise refusal.value
        try:
            statements = list(read_out(source(text).statements, facts=True))
        except InputError as error:
            if re.search("theory atoms|weak constraints", str(error)):
                raise
            raise AssertionError(f"clingo takes this: {error}") from None
        assert as_clingo_reads(Printed(statements).text, unpool=True) == theirs

    assert_survives(attempt, lambda seed: mutant(seed, PROGRAMS, WORDS))


@pytest.mark.parametrize("text", [text.decode() for text in PROGRAMS], ids=range(len(PROGRAMS)))
def test_pools_expand_as_in_clingo(text):
    statements = [
        new
        for old in read_out(source(text).statements, facts=True)
        for new in (expand(old, {}) if isinstance(old, Rule) else [old])
    ]
    printed = re.sub(r"(?<=\w)#\d+", "", Printed(statements).text)
    assert as_clingo_reads(printed) == as_clingo_reads(text, unpool=True)


def test_each_element_has_variables_of_its_own():
    (rule,) = rules_in([source("{ a(X,Y) : b(X) } :- c(Y,_), 1 < #count{ X : d(X,Y,_) }.")])
    (expanded,) = expand(rule, {})
    chosen, (counted,) = expanded.heads[0].atom, expanded.body[1].elements
    assert chosen.arguments[0] != counted.terms[0]
    assert chosen.arguments[1] == counted.condition[0].atom.arguments[1]
    assert expanded.body[0].atom.arguments[1] != counted.condition[0].atom.arguments[2]
    assert expanded.body[1].shared == ("Y",)


@pytest.mark.parametrize(("sign", "count"), ARITHMETIC)
def test_arithmetic_is_that_of_clingo_on_numbers_and_on_arrays(sign, count):
    for operands in itertools.product(range(-4, 5), repeat=count):
        operation = Operation(sign, tuple(map(Constant, operands)))
        text = f"({operands[0]}){sign}({operands[-1]})"
        text = text if count == 2 else f"{sign}({operands[0]}){'|' * (sign == '|')}"
        control = clingo.Control(logger=lambda _code, _message: None)
        control.add(f"v({text}).")
        control.ground([("base", [])])
        if theirs := [atom.symbol.arguments[0].number for atom in control.symbolic_atoms]:
            assert [evaluate(operation)] == theirs, text
            assert ARITHMETIC[sign, count](*np.array(operands)[:, None]).tolist() == theirs, text
        else:
            with pytest.raises(UndefinedError):
                evaluate(operation)


def test_a_rule_knows_its_text_without_comments():
    (rule,) = rules_in([source('a.\n  b :- % "why"\n   c("%"), %* no *% d. % after')])
    assert (str(rule.place), rule.place.text) == ("rules.lp:2:3", 'b :- c("%"),   d.')


def test_plain_facts_stay_text():
    facts, rule, more = source('p(1,"é. b"). -q. r :- q. p(2,a).').statements
    assert [type(facts), type(rule), type(more)] == [PlainFacts, Rule, PlainFacts]
    assert len(rules_in([source('p(1,"é. b"). -q. r :- q. p(2,a).')], facts=True)) == 4


LONG = "".join(f"a({n}); b({n}).\n" for n in range(parser.MANY_RULES + 5))


def test_a_very_long_file_is_parsed_only_where_it_must_be():
    text = f"{LONG}c(X) :- a(X), X < 1.\nd(X) :- &m{{c(X)}}. #show d/1."
    assert [type(found) for found in source(text).statements[-3:-1]] == [Unread, Rule]
    assert solve(text).known == ["d(0)"]


@pytest.mark.parametrize(
    ("line", "message"),
    [('c("é", Y) :- a(1).', ":8: `Y` is an unsafe"), ("c :- a(1) b.", ":11: syntax error")],
)
def test_an_error_in_an_unread_stretch_has_its_place(line, message):
    with pytest.raises(InputError, match=f"rules.lp:{parser.MANY_RULES + 6}{message}"):
        solve(f"{LONG}{line}\nd.")


@pytest.mark.parametrize("body", ["#count{ X : q(X) } = 2", "q(X) : r(X)"])
def test_a_lone_choice_does_not_capture_a_variable_of_the_body(body):
    text = f"p(1). q(2..3). r(2). {{ a(X) : p(X), X < f(1) }} :- {body}. #show a/1."
    assert solve(text).possible == ["a(1)"]
