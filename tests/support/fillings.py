"""What rules say of tables, by trying every filling of the blanks over wide concrete domains.

It shares no code with kenflow: rows are Python lists, and clingo lists the belief sets.
"""

import itertools
import re
from dataclasses import dataclass, field

import clingo

NUMBERS = range(-4, 15)
"""Reaches three values past every threshold that `random_tables` can make."""
TEXTS = ["a", "b", "c", "d", "unseen1", "unseen2", "unseen3"]


@dataclass
class Table:
    columns: dict[str, list]
    """None is a blank."""
    key: list[str] = field(default_factory=list)
    texts: set[str] = field(default_factory=set)
    """The columns that do not hold numbers."""
    domains: dict[str, list | range] = field(default_factory=dict)
    absent: dict[str, set[int]] = field(default_factory=dict)
    """For a column, the rows whose blank does not apply."""
    optional: set[int] = field(default_factory=set)

    @property
    def rows(self):
        return [
            dict(zip(self.columns, row, strict=True))
            for row in zip(*self.columns.values(), strict=True)
        ]

    def values_for(self, column):
        return self.domains.get(column, TEXTS if column in self.texts else NUMBERS)


@dataclass
class Case:
    layers: list[str]
    """Braces ask only about earlier layers, and only the first has constraints."""
    tables: dict[str, Table]
    shown: list[str]

    @property
    def rules(self):
        return "\n".join([*self.layers, *(f"#show {signature}." for signature in self.shown)])


def term(value):
    return "missing" if value is None else f'"{value}"' if isinstance(value, str) else str(value)


def _statements(name, table):
    for number, row in enumerate(table.rows):
        exists = f"exists_{name}({number})"
        yield f"{{{exists}}}." if number in table.optional else f"{exists}."
        absent = {column for column, rows in table.absent.items() if number in rows}
        if not table.key:
            if not absent:
                yield f"{name}({','.join(map(term, row.values()))}) :- {exists}."
            continue
        key = ",".join(term(row[column]) for column in table.key)
        yield f"{name}({key}) :- {exists}."
        for column in row.keys() - table.key - absent:
            values = table.values_for(column) if row[column] is None else [row[column]]
            cells = ";".join(f"cell_{column}({key},{term(value)})" for value in values)
            yield f"1 {{{cells}}} 1 :- {exists}. {column}({key},V) :- cell_{column}({key},V)."


def _models(text, mode="auto", shown=False):
    control = clingo.Control(["0", f"--enum-mode={mode}", "--warn=none"])
    control.add(text)
    control.ground([("base", [])])
    with control.solve(yield_=True) as models:
        for model in models:
            yield model.symbols(shown=shown, atoms=not shown)


def _last(models):
    return ([None, *models])[-1]


def _objective_program(case):
    """With facts in place of the subjective literals; None if there is no belief set."""
    text = "".join(
        itertools.chain(*(_statements(name, table) for name, table in case.tables.items()))
    )
    for number, layer in enumerate(case.layers):
        # Inside braces, `_` is projected away first.
        projecting = r"\{(\w+)\((\w+),_\)\}"
        text += "".join(f"some_{p}(X) :- {p}(X,_)." for p, _ in re.findall(projecting, layer))
        layer = re.sub(projecting, r"{some_\1(\2)}", layer)
        for modality, mode in (("k", "cautious"), ("m", "brave")):
            if f"&{modality}" in layer:
                atoms = _last(_models(text, mode, shown=True))
                if atoms is None:
                    return None
                asked = set(re.findall(rf"&{modality}\{{(\w+)", layer))
                layer += "".join(
                    f"{modality}{number}_{atom}." for atom in atoms if atom.name in asked
                )
        text += re.sub(r"&([km])\{([^}]*)\}", rf"\g<1>{number}_\2", layer)
    return text + "#show." + "".join(f"#show {signature}." for signature in case.shown)


def belief_sets(case):
    """The shown atoms of each, as texts: one for every filling and every stable model."""
    program, spelt = _objective_program(case), {}

    def spell(atom):
        """Each call into clingo is slow, even for a hash, so its own handle is the key."""
        return spelt.get(atom._rep) or spelt.setdefault(atom._rep, str(atom))

    models = [] if program is None else _models(program, shown=True)
    return [frozenset(map(spell, atoms)) for atoms in models]


def answer(case):
    """The known and the only possible atoms, or None if there is no belief set."""
    program = _objective_program(case)
    some = program and _last(_models(program, "brave", shown=True))
    if some is None:
        return None
    every = set(map(str, _last(_models(program, "cautious", shown=True))))
    return sorted(every), sorted(set(map(str, some)) - every)
