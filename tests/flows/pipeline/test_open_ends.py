"""An audit of a budget fails where the bound has no limit."""

import pytest
import yaml

import kenflow
from kenflow.schemas.errors import AuditError
from support.stage_chains import load, solve, write_pipeline


def test_a_total_with_no_limit_does_not_pass_an_audit():
    people = load("id,income / 1,90 / 2,", key="id", columns={"income": {"domain": {"min": 0}}})
    bounds = {"spend": {"sum": "cost.arg2"}}
    decide = solve("cost(P,2*I) :- income(P,I).", facts={"p": "people"}, bounds=bounds)
    path = write_pipeline(people=people, decide=decide)
    audits = {
        "most": "from decide.spend where max > 500",
        "least": "from decide.spend where min < 0",
    }
    path.write_text(path.read_text() + yaml.safe_dump({"audits": audits}))
    with pytest.raises(AuditError, match="Audit `most` failed"):
        kenflow.run(path, store="store")
