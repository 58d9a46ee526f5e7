"""What an explanation says is true: on seeded random programs and tables, against brute force."""

import itertools
import os
import random
import re
from collections import Counter
from dataclasses import replace

import pytest

from kenflow.schemas.errors import InputError
from support import fillings, random_programs, reference
from support.explaining import nodes, stored, why
from support.random_tables import loaded, random_case

COUNT = int(os.environ.get("KENFLOW_TEST_EXPLANATIONS", "16"))
FIRST = int(os.environ.get("KENFLOW_TEST_FIRST_SEED", "0"))
SEEDS = range(FIRST, FIRST + COUNT)


def status_in(sets, atom):
    count = sum(atom in one for one in sets)
    return "known" if count == len(sets) else "possible" if count else "false"


def as_view(sets):
    known = frozenset.intersection(*sets)
    return sorted(known), sorted(frozenset.union(*sets) - known)


def belief_sets(rules, semantics):
    reduct = reference.k15_reduct if semantics in ("k15", "s16") else reference.g94_reduct
    views = reference.world_views(rules, semantics)
    return [sets for sets in reference.fixpoints(rules, reduct) if as_view(sets) in views]


def literal_in(text, one, whole):
    """None for what is not a plain or subjective literal."""
    found = re.fullmatch(r"((?:not )*)(?:&([km])\{ ?((?:not )*))?(-?[a-z]\w*)\}?", text)
    if not found:
        return None
    truths = [
        (found[4] in other) != ((found[3] or "").count("not") == 1)
        for other in (whole if found[2] else [one])
    ]
    return (any if found[2] == "m" else all)(truths) != (found[1].count("not") == 1)


def check(tree, sets, whole, fits, seen):
    """Each node's claim, in the belief sets that the fillings above it leave."""
    for node in tree["reasons"]:
        kind, within = node["kind"], sets
        seen[kind] += 1
        if kind in ("rule", "fact", "choice", "cases") and "atom" in node:
            assert all(node["atom"] in one for one in sets), node
        if kind == "cases" and node["reasons"][-1]["kind"] == "case":
            cases = [case["filling"] for case in node["reasons"]]
            assert all(any(fits(case, one) for case in cases) for one in sets), node
        if kind in ("holds", "fails", "case"):
            within = [one for one in sets if fits(node["filling"], one)]
            assert within, node
            if kind != "case":
                assert all((node["atom"] in one) == (kind == "holds") for one in within), node
            within = [one for one in within if fits(node.get("example", []), one)]
        if kind in ("literal", "stopped") and node["literal"] and "suppos" not in node["text"]:
            truths = {literal_in(node["literal"], one, whole) for one in sets}
            if not node["text"].endswith(("may hold", "together")):
                assert truths in ({None}, {kind == "literal"}), node
            if "&" in node["literal"]:
                within = whole
        check(node, within, whole, fits, seen)


def chosen(filling, one):
    return all((entry["atom"] in one) == entry["holds"] for entry in filling)


@pytest.mark.parametrize("semantics", ["g94", "k15", "s16", "faeel"])
def test_explanations_hold_in_the_reference_solvers_belief_sets(semantics):
    seen = Counter()
    for seed in SEEDS:
        draw = random_programs.program if seed % 2 else random_programs.contested_program
        rules = draw(seed // 2 + 1000 * len(semantics) + ord(semantics[0]) * 100_000)
        atoms = sorted({atom for rule in rules for atom in rule.head})
        shown = random.Random(seed).sample(atoms, len(atoms) // (1 + seed % 3))
        text = random_programs.text(rules) + "\n#show." + "".join(f"#show {a}/0." for a in shown)
        solved, views = stored(text, semantics=semantics)
        expected = belief_sets(rules, semantics)
        if not views:
            check_conflict(rules, why(solved), semantics, f"seed {seed}\n{text}")
            seen["unsat"] += 1
        for (number, view), atom in itertools.product(enumerate(views[:2], 1), atoms):
            explanation = why(solved, atom, number)
            seen[explanation["status"]] += 1
            faults = []
            for sets in expected:
                if as_view([one & set(shown) for one in sets]) == (view["known"], view["possible"]):
                    try:
                        assert explanation["status"] == status_in(sets, atom)
                        check(explanation, sets, sets, chosen, seen)
                        break
                    except AssertionError as fault:
                        faults.append(fault)
            else:
                pytest.fail(f"seed {seed}, {atom} in {number}\n{text}\n{explanation}\n{faults}")
    assert seen.keys() >= {"known", "possible", "false", "unsat", "stopped", "holds"}


def check_conflict(rules, explanation, semantics, where):
    assert explanation["status"] == "unsat", where
    lines = {node.get("line") for node in explanation["reasons"]} - {None}
    # With the rules that the listed ones rest on, nothing else is needed for the conflict.
    listed = [rule for line, rule in enumerate(rules, 1) if line in lines]
    assert not reference.world_views(listed, semantics), f"{where}\n{explanation}"


def holds_value(meaning, term):
    if ends := re.fullmatch(r"(-?\d*)\.\.(-?\d*)", meaning):
        return int(ends[1] or -99) <= int(term) <= int(ends[2] or 99)
    return meaning == term


def test_explanations_hold_in_every_filling_of_random_tables():
    seen = Counter()
    for seed in SEEDS:
        case = random_case(seed, most_blanks=2)
        try:
            solved, views = stored(case.rules, loaded(case), evidence=True)
        except InputError:
            continue
        if not views:
            assert why(solved)["status"] == "unsat"
            continue
        derived = set(re.findall(r"(\w+)\(([A-Za-z,]*)\)(?= :-|;)", case.rules))
        all_shown = [f"{name}/{arguments.count(',') + 1}" for name, arguments in derived]
        cells = [f"cell_{column}/2" for column in ("age", "pay", "job", "town")]
        every = replace(case, shown=[*all_shown, *cells, "exists_person/1", "exists_link/1"])
        sets = fillings.belief_sets(every)
        listed = {row["column_name"]: set(row["domain"]) for row in solved.domains}

        def value_in(one, entry):
            start = f"cell_{entry['column']}({entry['row']},"
            return next((atom[len(start) : -1] for atom in one if atom.startswith(start)), None)

        def fits(filling, one, listed=listed):
            for entry in filling:
                if "holds" in entry:
                    return None  # a chosen atom has a representative in it
                if "exists" in entry:
                    if (f"exists_{entry['table']}({entry['row'] - 1})" in one) != entry["exists"]:
                        return False
                elif (term := value_in(one, entry)) is not None:
                    term = "other" if '"' in term and term not in listed[entry["column"]] else term
                    if not any(holds_value(meaning, term) for meaning in entry["values"]):
                        return False
            return True

        rng = random.Random(seed)
        names = [name.removesuffix("/1") for name in case.shown if name.endswith("/1")]
        atoms = [f"{name}({row})" for name in names for row in case.tables["person"].columns["id"]]
        for atom in [*rng.sample(atoms, min(3, len(atoms))), *views[0]["possible"][:2]]:
            explanation = why(solved, atom)
            where = f"seed {seed}, {atom}\n{case.rules}\n{case.tables}\n{explanation}"
            assert explanation["status"] == status_in(sets, atom), where
            seen[explanation["status"]] += 1
            if "left(" in case.rules:
                continue
            for node in explanation["reasons"]:
                if node["kind"] in ("holds", "fails"):
                    within = [atom in one for one in sets if fits(node["filling"], one)]
                    assert set(within) == {node["kind"] == "holds"}, where
                if node["kind"] == "cases" and node["reasons"][-1]["kind"] == "case":
                    cases = [one["filling"] for one in node["reasons"]]
                    assert all(any(fits(one, held) for one in cases) for held in sets), where
                    seen["cases"] += 1
            if explanation["status"] == "possible" and not re.search(r"^:-", case.rules, re.M):
                found = {
                    (node["table"], node["row"], node["column"])
                    for node in explanation["reasons"][0]["reasons"]
                }
                assert found == deciding(sets, atom), where
                seen["deciders"] += len(found)
            for node in nodes(explanation, "row"):
                assert 1 <= node["row"] <= len(case.tables[node["table"]].rows), where
    assert seen.keys() >= {"known", "possible", "false", "deciders"}


def deciding(sets, atom):
    """The cells and rows whose change alone changes the atom, in some filling."""
    subject_of = {}
    for held in frozenset().union(*sets):
        if cell := re.fullmatch(r"cell_(\w+)\((\d+),(.*)\)", held):
            subject_of[held] = ("person", int(cell[2]), cell[1])
        elif row := re.fullmatch(r"exists_(\w+)\((\d+)\)", held):
            subject_of[held] = (row[1], int(row[2]) + 1, None)
    filled = [(one.intersection(subject_of), atom in one) for one in sets]
    found = set()
    for subject in set(subject_of.values()):
        own = {held for held, key in subject_of.items() if key == subject}
        # A row's cells come and go with it.
        width = 3 if subject[2] else 2
        ignored = {held for held, key in subject_of.items() if key[:width] == subject[:width]}
        outcomes = {}
        for filling, holds in filled:
            if (value := filling & own) or not subject[2]:
                outcomes.setdefault(filling - ignored, []).append((value, holds))
        pairs = (itertools.combinations(set(some), 2) for some in outcomes.values())
        if any(a[0] != b[0] and a[1] != b[1] for a, b in itertools.chain(*pairs)):
            found.add(subject)
    return found
