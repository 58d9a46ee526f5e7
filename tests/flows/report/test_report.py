"""`kenflow report`, as a real browser shows it, and what a run prints. The people are synthetic."""

import csv
import re
from pathlib import Path

import pytest

import kenflow as api
from kenflow.flows.report import listings
from kenflow.flows.report.changes import changes
from kenflow.flows.report.page import report_page
from kenflow.flows.report.view_text import view_lines
from kenflow.stages.store.layout import Store
from kenflow.stages.store.solves import read_run

MARKUP = '"><img src=x onerror=alert(1)></td></script><!--<script>alert(1)</script>{{ 7 * 7 }}'
OTHERS = [1000, None, 50_000] * 4
PIPELINE = """
name: grants
params: {most: 100}
stages:
  people: {uses: load, path: people.csv, key: id}
  decide:
    uses: solve
    program: [policy.lp]
    facts: {person: people}
    outputs: {eligible: {columns: [id], over: people, carry: [name], why: true}}
    bounds: {total: {count: eligible}, each: {count: eligible, by: name}}
  save: {uses: export, input: decide.eligible, status: all, path: out.csv}
audits:
  few: select name from decide.eligible where status = 'known' and id > ${most}
"""


def write_job(incomes):
    Path("pipeline.yaml").write_text(PIPELINE)
    Path("policy.lp").write_text("eligible(P) :- income(P, I), I <= 19000. #show eligible/1.")
    names = {1: MARKUP, 2: "Zoë Quill"}
    with Path("people.csv").open("w", newline="") as file:
        rows = ([n, names.get(n, f"Person {n}"), income] for n, income in enumerate(incomes, 1))
        csv.writer(file).writerows([["id", "name", "income"], *rows])


def latest():
    return read_run(Store.open(None))


def latest_page(**options):
    return report_page(Store.open(None), latest().run_id, **options)


def cells(rows, label):
    return rows.locator(f"td[data-label={label}]").all_text_contents()


def test_the_report_in_a_browser(kenflow, page):
    # The counts stay the same, while persons 1 and 2 swap their grants.
    for first in ([1000, 50_000], [50_000, 1000]):
        write_job(first + OTHERS)
        api.run("pipeline.yaml")
    with pytest.raises(api.KenflowError, match="`few` failed"):
        api.run("pipeline.yaml", {"most": 10})
    failed = latest()
    errors = []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    second = api.open_store().runs()["run_id"][1].as_py()
    path = Path(kenflow.json("report", second, "--out", "a/b.html")["path"]).absolute()
    page.goto(path.as_uri())
    assert page.requests == [path.as_uri()]
    assert page.locator("h2").all_inner_texts()[::6] == ["Decisions", "Machinery"]

    table = page.locator(".result")
    assert "5 known, 4 possible, 5 no" in table.locator("h3").inner_text()
    assert cells(table, "name")[:2] == [MARKUP, "Zoë Quill"]
    assert page.locator("img, link, iframe").count() == 0
    table.get_by_role("button", name="Show more").click()
    for _ in range(2):
        table.get_by_role("button", name="id", exact=True).click()
    assert cells(table, "id") == [str(n) for n in range(14, 0, -1)]
    table.get_by_role("button", name="possible").click()
    assert cells(table, "why") == ["holds if income is at most 19000"] * 4
    table.get_by_role("searchbox").fill("PERSON 13")
    assert (cells(table, "id"), cells(table, "ask")) == (["13"], ["income"])

    assert page.locator(".figure").inner_text() == "5 to 9"
    changed = page.locator("#changes article", has_text="decide.eligible")
    assert [cells(changed, label) for label in ("id", "name", "before", "after", "why")] == [
        ["1", "2"],
        [MARKUP, "Zoë Quill"],
        ["known", "no"],
        ["no", "known"],
        ["income is above 19000", "income is at most 19000"],
    ]
    assert re.search(r"Rules\s+the same\s+Data\s+changed", page.locator("#changes").inner_text())
    assert page.locator(".bars li").inner_text().split() == ["income", "4"]
    assert page.locator("#audits li").count() == 2
    assert "14 rows to out.csv" in page.locator("#exports").inner_text()
    assert page.locator("svg[aria-label^='The stages'] rect").count() == 3
    assert page.locator(".trend", has_text="Run time").locator("circle").count() == 2
    drawn = page.locator("[data-line='decide.eligible']")
    assert drawn.evaluate_all("lines => lines.map(line => line.classList[0])") == ["line1"] * 2
    page.get_by_text("counters", exact=True).click()
    counts = page.locator(".timeline td.n").all_inner_texts()
    assert counts
    assert "0" not in counts
    lanes = api.open_store().query("select sum(lanes_evaluated) as n from model_filtering", second)
    shown = page.locator("tr", has_text="lanes_evaluated").inner_text()
    assert shown.split()[-1] == f"{int(lanes['n'][0].as_py()):,}"

    backgrounds = set()
    page.set_viewport_size({"width": 390, "height": 800})
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        box = table.locator("td.why").bounding_box()
        assert 300 < box["x"] + box["width"] < 390
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2

    path.write_text(report_page(failed.store, failed.run_id), encoding="utf-8")
    page.reload()
    assert cells(page.locator("#audits"), "name") == ["Person 12"]
    assert "drafted for out.csv" in page.locator("#exports").inner_text()
    assert "params.most, 100 -> 10" in page.locator("#changes").inner_text()
    reused = page.locator(".timeline .reused", has_text="decide").inner_text()
    assert "CPU: kernels (" in reused
    assert not errors


def test_few_rows_no_rows_and_damage():
    write_job([50_000, 1000, *OTHERS])
    api.run("pipeline.yaml")
    (sheet,) = listings.results(latest(), 6)
    assert [row[0] for row in sheet.rows] == ["1", "2", "3", "4", "5", "7"]
    assert (sheet.total, sheet.note) == (14, "5 known, 4 possible, 5 no")
    assert changes(latest(), 1) is None

    write_job([1000, 1000, None])
    with pytest.raises(api.KenflowError, match="`few` failed"):
        api.run("pipeline.yaml", {"most": 0})
    assert changes(latest(), 1).causes[0] == "Data: people: people.csv, 14 rows -> 3 rows"
    shared = latest_page(rows=False)
    assert not re.search("Quill|Person|onerror|holds if income|application/json", shared)
    assert all(text in shared for text in ("2 known, 1 possible", "2 offending rows", "3 groups"))

    latest().table("decide.eligible").path.write_text("damaged")
    damaged = latest_page()
    assert "Quill" in damaged
    assert "eligible.parquet is missing or damaged" in damaged
    assert re.search(r"FAIL</span> files-match-digests", damaged)


def test_audits_that_did_not_run_are_not_passed():
    write_job([])
    Path("people.csv").write_text("id,name,income\n1,a,1\n1,b,2\n")
    with pytest.raises(api.KenflowError):
        api.run("pipeline.yaml")
    page = latest_page()
    assert re.findall(r">(pass|not run)</span> <span>([^<]+)", page) == [
        ("not run", "few"),
        ("not run", "the built-in audits"),
    ]
    assert ">pass<" not in page


def test_blanks_are_counted_for_a_solve_that_kept_no_reasons():
    Path("people.csv").write_text("id,age,income\n1,,5\n2,,\n3,70,\n4,10,\n")
    sql = "create view paid as select id from people where age > 65 and income < 9"
    api.solve(sql=sql, facts={"people": "people.csv"}, store=".kenflow")
    bars = re.findall(r"<li><span>(\S+) <small[^>]*>\((.*?)\).*?<b>(\d+)", latest_page())
    assert bars == [("people.age", "2 blanks", "2"), ("people.income", "2 blanks", "2")]


def test_the_chart_of_blanks_names_no_row():
    Path("homes.csv").write_text("id\n1\n2\n")
    Path("members.csv").write_text("id,home,income\nQuill,1,\nBrook,1,5\nMarsh,2,\n")
    api.solve(
        rules="low(H) :- household(H), #sum{I,M : home(M,H), income(M,I)} < 9. #show low/1.",
        facts={"household": "homes.csv", "member": "members.csv"},
        keys={"household": "id", "member": "id"},
        domains={"member.income": {"min": 0}},
        why=True,
    )
    page = latest_page(rows=False)
    assert re.findall(r"<li><span>(\S+) <small.*?<b>(\d+)", page) == [("member.income", "2")]
    assert not re.search("Quill|Marsh", page)


def test_world_views_are_counted_apart():
    rules = "a :- not &k{b}. b :- not &k{a}. p(1..2) :- a. p(3) :- b. #show p/1."
    solution = api.solve(rules=rules, world_views="all", store=".kenflow")
    (table,) = listings.results(latest(), 10)
    assert sorted(counts["known"] for counts in table.counts) == [1, 2]
    assert re.fullmatch(r"\d known in world view 1; \d known in world view 2", table.note)
    assert table.note in latest_page()
    assert next(view_lines(solution, 2, {})) == f"p: {table.note}"


def test_a_run_prints_its_answers_and_kernels_only_if_asked(kenflow):
    write_job([1000, None])
    sums = ", ".join(f"lowest(count(*)) + {n} as a_long_name_of_a_total_{n}" for n in range(5))
    Path("policy.sql").write_text(
        "create view eligible as select id from person where income <= 19000;"
        f"create view totals as select {sums} from eligible"
    )
    Path("pipeline.yaml").write_text(PIPELINE.replace("policy.lp", "policy.sql"))
    command = ("run", "pipeline.yaml", "--local", "--force")
    plain, verbose = kenflow(*command).stdout, kenflow(*command, "--verbose").stdout
    for text in (verbose, plain):
        assert re.search(r"2 +Zoë Quill +possible +income +holds if income is at most", text)
        assert "a_long_name_of_a_total_4  5\n" in text
    assert re.search(r"Audits:\n  pass  \d+ built-in audits\n  pass  few", plain)
    assert "on cpu" in verbose
    assert "on cpu" not in plain
    assert "pass  resets-match-layouts" in verbose
