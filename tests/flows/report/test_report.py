"""`kenflow report`, as a real browser shows it."""

import json
from pathlib import Path


def test_the_report(kenflow, page):
    text = '"><img src=x onerror=alert(1)></svg><script>alert(1)</script>{{ 7 * 7 }}'
    kenflow("init", ".")
    with Path("pipeline.yaml").open("a") as file:
        file.write(f"  {json.dumps(text)}: from applicants where false\n")
    for _ in range(2):
        kenflow("run", "pipeline.yaml", "--local", "--force")
    path = Path(kenflow.json("report")["path"]).absolute()
    page.goto(path.as_uri())
    assert page.locator("script, img, link, iframe").count() == 0
    assert page.requests == [path.as_uri()]
    assert page.locator("td", has_text=text).count() == 1
    assert page.locator("svg[aria-label^='The stages'] rect").count() == 5
    assert page.locator(".bar").count() == 5
    assert page.locator("tr", has_text="decide.eligible").inner_text().split()[1:] == ["109", "41"]
    (lanes,) = kenflow.query(
        "select distinct sum(lanes_evaluated) as n from model_filtering group by run_id"
    )
    shown = page.locator("tr", has_text="lanes_evaluated").inner_text()
    assert shown.split()[-1] == f"{int(lanes['n']):,}"
    assert page.locator("figure").count() == 6
    assert page.locator("figure", has_text="Run time").locator("circle").count() == 2

    kenflow("run", "pipeline.yaml", "--local", "--param", f"applicants={text}", status=2)
    page.goto(Path(kenflow.json("report", "--out", "a/b.html")["path"]).absolute().as_uri())
    assert page.locator("script, img").count() == 0
    assert "does not exist" in page.locator("pre.failed").inner_text()
