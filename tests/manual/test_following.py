"""Does what the pages say. docs/developing.md has the conventions."""

import re
from pathlib import Path

import jsonschema
import pytest
import yaml

import kenflow as package
from kenflow.flows.pipeline.json_schema import json_schema
from support.pages import PAGES, README, blocks, commands

TUTORIAL = README.parent / "docs/tutorial.md"
RUN_ID = r"\d{8}-\d{6}-[0-9a-f]{8}"
# Their commands read UCI Adult, two runs with an edit between, and a policy that is not shown.
# The tutorial runs the same ones, and tests/data/test_examples.py that of testing.md.
ILLUSTRATIONS = {("explain.md", "explain"), ("verify.md", "diff"), ("testing.md", "test")}


class Reader:
    """Types a page's commands, with its own runs' ids in place of the page's."""

    def __init__(self, kenflow):
        self.kenflow = kenflow
        self.runs = {}
        self.typed = []

    def follow(self, page):
        for block in blocks(page):
            if block.file:
                with open(block.file, "a" if block.is_addition else "w") as file:
                    file.write(block.text)
            for command in commands(block):
                if (page.name, command.words[1]) not in ILLUSTRATIONS:
                    self.type(command)

    def type(self, command):
        program, *words = (self.runs.get(word, word) for word in command.words)
        if words[0] == "serve" or "--dask" in words:
            return
        if words[0] in ("run", "doctor") and "--local" not in words:
            words.append("--local")
        if program == "cat":
            printed = Path(*words).read_text()
        else:
            arguments = words[: words.index(">")] if ">" in words else words
            done = self.kenflow(*arguments, status=command.status)
            assert "warning" not in done.stderr
            printed = done.stdout
        self.typed.append(words[0])
        if command.printed is not None:
            self.compare(command.printed, printed)

    def compare(self, shown, printed):
        pattern = ""
        for number, part in enumerate(re.split(rf"({RUN_ID}|\.\.\.\n?)", shown)):
            wildcard = ".*?" if part.startswith("...") else f"({RUN_ID})"
            pattern += wildcard if number % 2 else re.escape(part)
        found = re.fullmatch(pattern, printed, re.DOTALL)
        assert found, f"The page shows:\n{shown}\nThe command printed:\n{printed}"
        for theirs, ours in zip(re.findall(RUN_ID, shown), found.groups(), strict=True):
            assert self.runs.setdefault(theirs[-8:], ours) == ours


@pytest.mark.slow
def test_the_tutorial(kenflow):
    reader = Reader(kenflow)
    reader.follow(TUTORIAL)
    assert {"solve", "explain", "run", "diff", "test", "check", "audit"} <= set(reader.typed)


@pytest.mark.slow
def test_the_readme_and_then_the_other_pages(kenflow):
    reader = Reader(kenflow)
    for page in PAGES:
        if page != TUTORIAL:
            reader.follow(page)
    assert {"init", "run", "solve", "query", "verify", "store", "doctor"} <= set(reader.typed)


def test_other_output_is_noticed():
    reader = Reader(None)
    reader.compare("a\n...\nc\n", "a\nb\nb\nc\n")
    for printed in ("a\nb\n", "a\nc\nd\n", "b\na\nc\n"):
        with pytest.raises(AssertionError, match="The page shows"):
            reader.compare("a\n...\nc\n", printed)


def examples(language):
    return [
        pytest.param(page, block.text, id=page.stem)
        for page in PAGES
        for block in blocks(page)
        if block.language == language and not block.file
    ]


@pytest.mark.parametrize(("page", "rules"), examples("prolog"))
@pytest.mark.filterwarnings("ignore::kenflow.KenflowWarning")  # some are shown without their facts
def test_the_rules_have_a_world_view(page, rules):
    path = Path("rules.xlog" if page.stem == "xlog" else "rules.lp")
    path.write_text(rules)
    assert package.solve(path, store=False).status == "sat"


@pytest.fixture(scope="module")
def schema():
    return json_schema(None)


@pytest.mark.parametrize(("page", "text"), examples("yaml"))
def test_the_pieces_of_pipelines_fit_the_schema(page, text, schema):
    piece = yaml.safe_load(text)
    if text.startswith("      "):
        piece = {"tests": {"shown": {"given": piece}}}
    elif text.startswith("  "):
        piece = {"stages": piece}
    jsonschema.validate({"name": "shown", "stages": {"t": {"uses": "a:b"}}} | piece, schema)


def test_the_stage_of_ones_own(kenflow):
    shown = {block.language: block.text for block in blocks(README.parent / "docs/own-stages.md")}
    Path("my_stages.py").write_text(shown["python"])
    Path("applicants.csv").write_text("\n".join(["id", *"123456789"]))
    start = "name: own\nstages:\n  applicants: {uses: load, path: applicants.csv}\n"
    Path("pipeline.yaml").write_text(start + shown["yaml"])
    assert kenflow.json("run", "pipeline.yaml", "--local")["tables"]["sample"] == 5
