"""The answers of eclingo and of xlog, on their own examples."""

import json

import pytest

from kenflow.flows.cli.eclingo_format import eclingo_lines
from kenflow.schemas.errors import InputError
from support.outside import ECLINGO_CASES, XLOG_CASES
from support.solving import solve


def cases(folder):
    if not folder.is_dir():
        return [pytest.param(None, marks=pytest.mark.skip(reason=f"no outside cases at {folder}"))]
    listed = json.loads((folder / "cases.json").read_text())
    return [pytest.param(case, id=case["name"][:40]) for case in listed]


def can_pair(printed, ours, agree):
    return not printed or any(
        agree(printed[0], view) and can_pair(printed[1:], ours[:at] + ours[at + 1 :], agree)
        for at, view in enumerate(ours)
    )


def all_hold(literals, view):
    known, possible = view
    return all(one[3:-1] in (known if one[1] == "k" else known + possible) for one in literals)


@pytest.mark.parametrize("case", cases(ECLINGO_CASES))
def test_eclingo(case):
    files = [ECLINGO_CASES / file for file in case["files"]]
    ours = solve(files, constants=case["constants"], world_views=case["n"] or "all")
    assert bool(ours.views) == (case["status"] == "sat")
    if (printed := case.get("world_views")) is not None:
        assert len(ours.views) == len(printed)
        assert can_pair(printed, ours.views, all_hold)
        lines = list(eclingo_lines(ours.answer, stopped=False))[2::2]
        assert can_pair(printed, lines, lambda theirs, line: set(theirs) <= set(line.split()))
    elif case["n"] == 1:
        assert "goal" in ours.known


@pytest.mark.parametrize("engine", ["auto", "search"])
@pytest.mark.parametrize("case", cases(XLOG_CASES))
def test_xlog(case, engine):
    files = [XLOG_CASES / case["file"]]
    if "list" in case.get("differs", ""):
        with pytest.raises(InputError, match="lists are not supported"):
            solve(files)
        return
    ours = solve(files, engine=engine)
    assert len(ours.views) == case["textbook_world_views"]
    if "differs" not in case:
        assert set(ours.answer.tables) == {query["predicate"] for query in case["queries"]}
        for query in case["queries"]:
            rows = ours.answer.tables[query["predicate"]].to_pylist()
            assert [list(row.values()) for row in rows] == [
                [*row, "known", 1] for row in query["rows"]
            ]
