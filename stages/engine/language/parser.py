"""The front end for `.lp` files: clingo's language with subjective literals, as a tree.

Building a tree takes far longer than clingo takes to read the same text. So two kinds of stretch
are only stepped over, and parsed if someone asks: plain facts, and in a very long file the
ordinary rules. Either can go to clingo as it stands.
"""

import functools
import re
from collections.abc import Iterator

from ..core.names import HIDDEN, Constant, Signature
from .places import Place
from .term_parser import TermParser, negated, require_shallow
from .tokens import DATE, NAME, STRING, TEXT
from .tree import (
    EDGE,
    MIRRORED,
    SHOWN,
    Aggregate,
    Comparison,
    Declaration,
    Element,
    Function,
    Literal,
    Operation,
    Part,
    PlainFacts,
    Pool,
    Rule,
    Statement,
    Term,
    Unread,
    Variable,
    subterms,
)

MANY_RULES = 2000
"""After this many, a file counts as very long."""
MOST_ARGUMENTS = 10_000

_RELATIONS = {relation: relation for relation in MIRRORED} | {"==": "=", "<>": "!="}
_OPENINGS = ("{", "#count", "#sum", "#sum+", "#min", "#max")
_DIRECTIVES = ("#const", "#defined", "#include", "#program")
_WITH_BODIES = ("#show", "#external", "#edge", "#heuristic", "#project")
_ENDINGS = (",", ";", ".", ":-", "}", "")
_SPACE = r"[ \t\r\n]*+"
_NOT_IN_A_CONDITION = (
    "a subjective literal cannot stand in an aggregate or a condition. "
    "Give it a rule of its own, and use that rule's head here."
)


@functools.cache
def _plain_facts(is_own: bool) -> re.Pattern[str]:
    """Facts as core/native/terms.cpp reads them, whose integers surely fit in 32 bits."""
    name = rf"(?!not(?![\w']){'' if is_own else '|' + HIDDEN})[_']*+[a-z][\w']*+"
    cell = rf"(?:-?(?:[1-9]\d{{0,8}}+|(?:1\d\d|20\d|21[0-3])\d{{7}})|0|{name}|{STRING}){_SPACE}"
    fact = rf"-?{name}{_SPACE}(?>\({_SPACE}(?>{cell}(?:,{_SPACE}(?!\))|(?=\))))++\){_SPACE})?+\."
    return re.compile(rf"(?>{_SPACE}{fact}(?!\.))++", re.ASCII)


@functools.cache
def _ordinary_rules() -> re.Pattern[str]:
    """Short rules with no directive, subjective literal, or aggregate in the body.

    Their numbers are small integers, and they have no arithmetic: a minus can only start a term.
    """
    number = rf"(?!{DATE})\d{{1,9}}+(?!\w|\.\d)"
    minus = r"(?:(?<=[:(,;{<>=.])|(?<=[,;{<>=.][ \n])|(?<=:- )|(?<=[ ,;]not ))-"
    piece = rf"[A-Za-z][\w']*+|[|,;()<>=! \t\n]|{minus}|{number}|_(?![\w'])|{STRING}"
    rule = rf"(?>{piece}|[{{}}]){{0,400}}+(?>{piece}|:){{0,400}}+\.(?!\.)"
    return re.compile(rf"(?>{rule})++", re.ASCII)


class Parser(TermParser):
    """Reads statements by recursive descent, and refuses what has no meaning here."""

    def statements(self, skip_facts: bool = True, skip_rules: bool = True) -> Iterator[Statement]:
        facts, count = _plain_facts(self.is_own), 0
        while self.token:
            if skip_facts and (stretch := self.skip(facts)):
                yield PlainFacts(stretch)
            elif skip_rules and count > MANY_RULES and (stretch := self.skip(_ordinary_rules())):
                yield Unread(stretch)
            else:
                count += 1
                yield self._statement()

    def _statement(self) -> Statement:
        self._first, self.operators, directive = self.start, 0, self.token
        if directive in _DIRECTIVES or directive in _WITH_BODIES:
            self.advance()
            found = getattr(self, f"_{directive[1:]}")()
        else:
            head = () if self.token == ":-" else self._head()
            found = Rule(head, self._body(":-"), self._end())
        if self.operators > 50:
            require_shallow(
                found.outermost_terms() if isinstance(found, Rule) else [found.value], found.place
            )
        return found

    def _end(self, token: str = ".") -> Place:
        self.expect(token)
        return Place(self.file, self._first, self.previous_end, self._first)

    def _head(self) -> tuple[Element, ...] | Aggregate:
        first = self._part("head")
        if isinstance(first, Aggregate):
            return first
        members = [Element((), self._condition(), first)]
        while self.token in (",", ";", "|"):
            self.advance()
            literal = self._literal("member")
            members.append(Element((), self._condition(), literal))
        return (
            () if members == [Element((), (), Comparison((), (), True))] else tuple(members)
        )  # `#false`

    def _body(self, neck: str, may_be_empty: bool = True) -> list[Part]:
        parts: list[Part] = []
        if not self.take(neck) or (self.token == "." and may_be_empty):
            return parts
        while not parts or self.take(",") or self.take(";"):
            start, part = self.start, self._part("body")
            if self.token == ":" and not isinstance(part, Aggregate):
                if isinstance(part, Literal) and part.modality:
                    raise self.error(_NOT_IN_A_CONDITION, start)
                part = Aggregate("", (Element((), self._condition(), part),), offset=start)
            parts.append(part)
        return parts

    def _condition(self) -> tuple[Literal | Comparison, ...]:
        literals = []
        if self.take(":") and self.token not in _ENDINGS[1:]:
            while not literals or self.take(","):
                literals.append(self._literal())
        return tuple(literals)

    def _literal(self, where: str = "condition") -> Literal | Comparison:
        part = self._part(where)
        assert not isinstance(part, Aggregate)
        return part

    def _part(self, where: str) -> Part:
        """Reads a literal, or an aggregate where one may stand: in a body, or as a whole head."""
        first, nots = self.start, 0
        while self.take("not"):
            if (nots := nots + 1) > 2:
                raise self.error("syntax error: a literal can have at most two `not`.", first)
        start, may_aggregate = self.start, where == "body" or (where == "head" and not nots)
        if self.token == "&":
            return self._subjective(first, nots, where)
        if (token := self.token) in ("#true", "#false"):
            self.advance()
            return Comparison((), (), (token == "#true") == (nots == 1))
        if may_aggregate and token in _OPENINGS:
            return self._aggregate((), nots, where, start)
        # An atom and a comparison can start alike. What follows tells them apart.
        sign, left = "-" * self.take("-"), None
        if self.kind == NAME:
            atom = self.atom(start, sign)
            if self.token in (*_ENDINGS, ":", "|"):
                return Literal(atom, nots)
            left = atom if atom.arguments else Constant(atom.name.lstrip("-"), bare=True)
            left = negated(left, start) if sign and not atom.arguments else left
        elif sign:
            left = self.negation(start, 0)
        terms, relations = [self.term(left=left)], []
        while not relations or self.token in _RELATIONS:
            if relation := _RELATIONS.get(self.token):
                self.advance()
            if may_aggregate and self.token in _OPENINGS and not relations:
                guard = MIRRORED[relation or "<="], terms[0]
                return self._aggregate((guard,), nots, where, start)
            if not relation:
                raise self.unexpected()
            relations.append(relation)
            terms.append(self.term())
        return Comparison(tuple(terms), tuple(relations), nots == 1)

    def _aggregate(
        self, guards: tuple[tuple[str, Term], ...], nots: int, where: str, start: int
    ) -> Aggregate:
        function, elements = "#count" if (of_atoms := self.token == "{") else self.token, []
        self.take(function)
        self.expect("{")
        while self.take(";") if elements else self.token != "}":
            terms = () if of_atoms or self.token == ":" else self.terms(1)
            if where == "head" and not of_atoms:
                self.expect(":")
            consequence = self._literal() if of_atoms or where == "head" else None
            elements.append(Element(terms, self._condition(), consequence))
        self.expect("}")
        if self.token not in _ENDINGS:
            if relation := _RELATIONS.get(self.token):
                self.advance()
            guards += ((relation or "<=", self.term()),)
        return Aggregate(function, tuple(elements), guards, nots, of_atoms, start)

    def _subjective(self, start: int, nots: int, where: str) -> Literal:
        opening = self.start
        self.advance()
        modality = self.token
        if not (self.take("k") or self.take("m")) or not self.take("{"):
            raise self.error("the only theory atoms are &k{...} and &m{...}. Use those.", opening)
        if where == "condition":
            raise self.error(_NOT_IN_A_CONDITION, start)
        if where != "body":
            raise self.error(
                "a subjective literal can stand only in a rule's body. Move it after the `:-`.",
                opening,
            )
        inside, inner = self.previous_end, []
        while self.token in ("not", "~"):
            inner.append("~" if self.token == "~" else "not ")
            self.advance()
        at, sign = self.start, "-" * self.take("-")
        atom = self.atom(at, sign) if self.kind == NAME and len(inner) <= 2 else None
        if atom and self.take("}"):
            return Literal.subjective(nots, modality, inner, atom)
        if self.token in (".", ""):
            raise self.error(
                "syntax error: this `{` is never closed before a full stop. Add the `}`.", opening
            )
        raise self.error(
            "the braces take one literal, with no condition. "
            "Define an atom for the combination, and put that inside."
            if self.token in (",", ";", ":")
            else "the braces take an atom or `-atom`, after at most two `not`. "
            "Define an atom for anything else, and put that inside.",
            inside,
        )

    def signed_atom(self) -> Function:
        return self.atom(self.start, "-" * self.take("-"))

    def signature(self, atom: Function) -> Signature:
        """The rest of `name/arity`."""
        if atom.arguments or not self.take("/") or not self.token.isdigit():
            raise self.unexpected()
        return Signature(atom.name, int(self.number(1).value))

    def _show(self) -> Rule | Declaration:
        if self.token == ".":
            return Declaration("#show", self._end())
        start, opening, term = self.start, self.token, self.term()
        # `p/1` reads as a division. With a bracket at either end, or a body, it is one.
        is_bare = "(" not in opening and self.file.text[self.previous_end - 1] != ")"
        if not (signature := is_bare and self.token == "." and _as_signature(term)):
            body = self._body(":", may_be_empty=False)
            return Rule(Function(SHOWN, (term,), start), body, self._end(), "#show")
        if signature.arity > MOST_ARGUMENTS:
            raise self.error(f"an arity above {MOST_ARGUMENTS:,}. Mend it.", self._first)
        return Declaration("#show", self._end(), signature)

    def _defined(self) -> Declaration:
        signature = self.signature(self.signed_atom())
        return Declaration("#defined", self._end(), signature)

    def _const(self) -> Declaration:
        name = self.token
        if self.kind != NAME:
            raise self.unexpected()
        self.advance()
        self.expect("=")
        start, value, place, overrides = self.start, self.term(), self._end(), False
        if not is_one_value(value):
            raise self.error("syntax error: a constant has no variable, pool or interval.", start)
        if self.take("["):
            if not (overrides := self.take("override")):
                self.expect("default")
            place = self._end("]")
        return Declaration("#const", place, None, name, value, overrides)

    def _include(self) -> Declaration:
        if self.token == "<":
            reason = "clingo's built-in includes need several parts. Include a file instead."
            raise self.error(reason, self._first)
        if self.kind != TEXT:
            raise self.unexpected()
        name = self.token[1:-1]
        self.advance()
        return Declaration("#include", self._end(), name=name)

    def _program(self) -> Declaration:
        if not self.take("base") or (self.take("(") and not self.take(")")):
            raise self.error("only the `base` part is grounded. Remove this.", self._first)
        return Declaration("#program", self._end())

    def _external(self) -> Rule:
        atom, body, place, value = self.signed_atom(), self._body(":"), self._end(), None
        if self.take("["):
            value, place = self.term(), self._end("]")
        return Rule(atom, body, place, "#external", value)

    def _edge(self) -> Rule:
        start, ends = self.start, self.arguments(0)
        pairs = ends[0].alternatives if len(ends) == 1 and isinstance(ends[0], Pool) else [ends]
        if any(len(pair) != 2 for pair in pairs):
            raise self.error("syntax error: an edge has two ends. Write `(from, to)`.", start)
        return Rule(Function(EDGE, ends, start), self._body(":"), self._end(), "#edge")

    def _heuristic(self) -> Declaration:
        """It changes no world view, so only its place is kept, for a warning. So for `#project`."""
        self.signed_atom()
        self._body(":")
        self._end()
        self.expect("[")
        self.term()
        if self.take("@"):
            self.term()
        self.expect(",")
        self.term()
        return Declaration("#heuristic", self._end("]"))

    def _project(self) -> Declaration:
        atom = self.signed_atom()
        _ = self.signature(atom) if self.token == "/" else self._body(":")
        return Declaration("#project", self._end())


def _as_signature(term: Term) -> Signature | None:
    match term:
        case Operation("/", (Constant(str(name), True), Constant(int(arity), _, False))) if (
            arity >= 0
        ):
            return None if name in ("#inf", "#sup") else Signature(name, arity)
        case Operation("/", (Operation("-", (Constant() as name,)), arity)):
            plain = _as_signature(Operation("/", (name, arity)))
            return plain and plain._replace(name=f"-{plain.name}")
    return None


def is_one_value(term: Term) -> bool:
    """Whether it has no variable, pool or interval."""
    return not any(
        isinstance(inner, Variable | Pool) or (isinstance(inner, Operation) and inner.sign == "..")
        for inner in subterms([term])
    )


def parse_term(place: Place, is_own: bool = False) -> Term:
    """Reads a stretch that must be one term."""
    parser = TermParser(place, is_own)
    term = parser.term()
    parser.expect("")
    require_shallow([term], place)
    return term
