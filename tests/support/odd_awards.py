"""Writes a small pipeline with a bound, an audit and an export, whose text looks like markup."""

from pathlib import Path

ODD = "![a](http://page.example/a.png) <img src=x onerror=alert(1)> **b** | `c`"
EXPORT = "out/a [1] #é.csv"
PIPELINE = f"""\
name: awards
params: {{most: 5, remark: ""}}
stages:
  people: {{uses: load, path: people.csv, key: name, columns: {{grade: {{domain: [1, 4]}}}}}}
  decide:
    uses: solve
    program: awards.lp
    facts: {{person: people}}
    outputs: {{award: {{columns: [name], over: people}}}}
    bounds: {{headcount: {{count: award}}}}
  save: {{uses: export, input: decide.award, status: known, path: "{EXPORT}"}}
audits:
  few: select name, 1 as "7" from decide.award where status = 'known' and ${{most}} = 0
"""


def write_awards(winner):
    """`winner` is `ODD` or "Bo". The other gets nothing, and Cy may."""
    Path("awards.yaml").write_text(PIPELINE)
    Path("awards.lp").write_text("award(N) :- grade(N, G), G >= 3.\n#show award/1.")
    grades = [f"{name},{4 if name == winner else 1}" for name in (ODD, "Bo")]
    Path("people.csv").write_text("\n".join(["name,grade", *grades, "Cy,"]))
