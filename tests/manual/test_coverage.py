"""All that the pages name exists, and all that is public is named in them."""

import re

import pytest
import typer

from kenflow.flows.cli.examples import EXAMPLES
from kenflow.flows.cli.main import app
from kenflow.flows.pipeline.json_schema import json_schema
from kenflow.schemas.traces.catalog import TRACE_TABLES
from kenflow.schemas.traces.runs import RowKey
from kenflow.stages.audits.auditing import BUILT_IN
from support.kernel_list import KERNELS
from support.outside import ROOT
from support.pages import PAGES, README, anchors, blocks, code_spans, commands, links

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)

# Of the benchmark, of clasp, and a stand-in for any program's.
OTHERS_FLAGS = {
    "--only",
    "--clingo",
    "--repeats",
    "--release",
    "--eclingo",
    "--tpch",
    "--small",
    "--quiet",
    "--option",
}


def named_commands(command, name=()):
    yield name, command
    for word, below in getattr(command, "commands", {}).items():
        yield from named_commands(below, (*name, word))


COMMANDS = dict(named_commands(typer.main.get_command(app)))


def flags_of(command):
    return {"--help", *(flag for one in command.params for flag in one.opts if flag[0] == "-")}


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*|(?<!\S)-[a-z](?!\S)", text))


def words_in(*pages):
    return {word for page in pages for s in code_spans(page) for word in re.findall(r"[\w-]+", s)}


def manual(name):
    return ROOT / "docs" / f"{name}.md"


@each_page
def test_links_resolve(page):
    for link in links(page):
        if "://" not in link:
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            assert target.is_file(), link
            assert not anchor or anchor in anchors(target), link


def test_the_readme_links_every_page():
    assert {ROOT / link for link in links(README)} >= set(PAGES) - {README}


@each_page
def test_commands_and_their_flags_exist(page):
    typed = [command.words for block in blocks(page) for command in commands(block)]
    for program, *words in typed + [span.split() for span in code_spans(page) if span.strip()]:
        if program == "kenflow" and words:
            name = max((name for name in COMMANDS if list(name) == words[: len(name)]), key=len)
            rest = words[len(name) :]
            if hasattr(COMMANDS[name], "commands"):
                assert not rest or rest[0].startswith("-"), words
            assert flags_in(" ".join(rest)) <= flags_of(COMMANDS[name]), words
    every_flag = OTHERS_FLAGS.union(*map(flags_of, COMMANDS.values()))
    for span in code_spans(page):
        if re.match(r"(\w+ )?--", span) and not span.startswith("flock"):
            assert flags_in(span) <= every_flag, span


@each_page
def test_source_files_exist(page):
    folders = ("flows", "kernels", "schemas", "stages", "tests")
    sources = [path for folder in folders for path in (ROOT / folder).rglob("*")]
    written = {block.file for block in blocks(page)}
    for span in set(code_spans(page)) - written:
        if re.fullmatch(r"([\w/]+/)?[a-z][\w*]*\.(py|h|cpp|cu|sql)", span):
            assert any(path.match(span) for path in sources), span


@pytest.mark.parametrize("name", [name for name in COMMANDS if name], ids=" ".join)
def test_each_command_has_a_section_with_its_flags(name):
    opening, *sections = manual("commands").read_text().split("\n## ")
    (own,) = (one for one in sections if re.match(rf".*`kenflow {' '.join(name)}\b", one))
    assert flags_of(COMMANDS[name]) <= flags_in((opening + own).replace("`", " "))


def test_every_pipeline_key_is_documented():
    schema = json_schema(None)
    models = [schema, *schema["$defs"].values()]
    keys = {key for model in models for key in model.get("properties", ())}
    assert keys - words_in(*PAGES) == set()


@pytest.mark.parametrize("table", TRACE_TABLES)
def test_every_trace_column_is_documented(table):
    """In traces.md, or on a page that the table's row there links."""
    traces = manual("traces")
    (row,) = re.findall(rf"^\| `{table}` \|.*\|.*\|$", traces.read_text(), re.MULTILINE)
    linked = [traces.parent / file for file in re.findall(r"\]\(([\w-]+\.md)", row)]
    columns = {*TRACE_TABLES[table].model_fields, *RowKey.model_fields}
    assert columns - words_in(traces, *linked) == set()


@pytest.mark.parametrize(
    ("page", "names"),
    [
        (manual("gpu"), {kernel.name for kernel in KERNELS}),
        (manual("traces"), {path.stem.replace("_", "-") for path in BUILT_IN.glob("*.sql")}),
        (manual("store"), {path.stem for path in (ROOT / "stages/store/views").glob("*.sql")}),
        (manual("commands"), {path.parent.name for path in EXAMPLES.glob("*/pipeline.yaml")}),
    ],
    ids=["kernels", "audits", "views", "examples"],
)
def test_a_list_is_complete(page, names):
    assert names
    assert names - words_in(page) == set()
