"""`kenflow solve` reads only the columns that the rules mention."""

from pathlib import Path

import pytest

PEOPLE = "id,Work Class,born,hours\n1,Private,03/04/2026,40\n2,State-gov,05/06/2026,50\n"
SOLVE = ("solve", "--facts", "person=people.csv", "--key", "person=id")


@pytest.fixture(autouse=True)
def _people():
    Path("people.csv").write_text(PEOPLE)


def test_a_column_that_no_rule_mentions_can_be_ambiguous(kenflow):
    Path("more.lp").write_text('p(P) :- work_class(P, "Private").')
    Path("rules.lp").write_text('#include "more.lp". % born(P, B)\nq(P) :- hour(P, 40).')
    done = kenflow(*SOLVE, "rules.lp")
    assert "p(1)" in done.stdout
    assert "Did you mean `hours/2`?" in done.stderr
    unread = kenflow.query("select column_name from load where decision = 'not read'")
    assert unread == [{"column_name": "born"}]


def test_a_column_that_is_only_shown_is_read(kenflow):
    Path("rules.lp").write_text("#show born/2.")
    assert "`dates: day-first`" in kenflow(*SOLVE, "rules.lp", status=2).stderr
