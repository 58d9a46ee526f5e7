"""No input to a parser of ours gives a traceback, a crash or a hang.

KENFLOW_TEST_MUTANTS=20000 makes a longer run, and KENFLOW_TEST_FIRST_MUTANT another one.
"""

import gzip
import io
import random
import re
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from kenflow.flows.cli.examples import copy_example
from kenflow.flows.pipeline.pipeline import GivenParams
from kenflow.flows.pipeline.pipeline_file import read_pipeline
from kenflow.flows.runner.chain import run_chain
from kenflow.schemas.settings.solve import SEMANTICS, SolveSettings
from kenflow.schemas.settings.tables import LoadSettings
from kenflow.stages.base.context import StageContext
from kenflow.stages.builtin import load
from kenflow.stages.builtin import solve as solve_stage
from support.fuzzing import assert_survives, mutant, words
from support.outside import ROOT
from support.solving import Listener, solve

RULES = [
    b"p(1;2). q(X) :- p(X), not &k{ r(X) }. r(X); -r(X) :- p(X). #show q/1.",
    b'a :- &m{ not b }, not not &k{ ~ c }. {b; c}. % &k{d}\n s("&k{ %*") :- a. %* a %* b *% *%',
    b"#const n = 2. 1 { x(1..n) } 1. c(N) :- N = #count { X : x(X) }. :- &k{ c(0) }. #show c/1.",
    b"big(I) :- t(I, V, _), V >= 3. ask(I) :- t(I, _, _), &m{ big(I) }, not &k{ big(I) }.",
    b'n(I) :- t(I, _, "b"), not t(I, 1, _). m(I, J) :- t(I, V, _), t(J, V, _), I < J. #show m/2.',
    b"e(1,2). e(2,3). r(X,Y) :- e(X,Y). r(X,Z) :- r(X,Y), e(Y,Z). #show X : r(1,X). #defined z/1.",
    b"{u; v}. w :- #sum { 2 : u; -1 : v } >= 1. y :- u : v; &k{ -w }. #external z. [true]",
]
RULE_WORDS = words(
    b"""
    &k{ &m{ & } { not ~ - ( ) , ; : :- . .. _ X %* *% % #show #include #program #script #end
    #const #theory #minimize #edge #true #false #sup @f() :~ [ ] | = != / /0 $ () __kenflow_a
    """
)
XLOG = [
    b"pred p(u32, name: symbol). p(1, a). q(X) :- p(X, _), not know r(X). ?- q(X). // c\n",
    b'domain id: u32. n(7). v(A) :- n(X), A is abs(X) * pow(2, 1) % 3, A != 1. s("x"). ?- v(A).',
    b"c(G, count(I), sum(V)) :- t(I, V, G). m(min(V)) :- possible t(_, V, _). :- c(a, 9, _).",
    b"#pragma epistemic_mode = faeel\ne(1,2). r(X,Y) :- e(X,Y). r(X,Z) :- r(X,Y), know e(Y,Z).",
]
XLOG_WORDS = words(
    b"""
    know possible not is pred domain private ?- :- ( ) () , . _ X == = - / :: 1.5 [ // count(
    max( cast( f64 bool true #pragma g91
    """
)
FACTS = {"t": pa.table({"id": [1, 2, 3], "value": [1, None, 4], "kind": ["a", "b", None]})}
# What could ground for ever, or has too many answers to list, is only read and checked.
ENDLESS = re.compile(
    rb"\d{3}.*\.\.|\.\..*\d{2}|\([^)]*\(|[A-Z)]\s*[-+*,]?\s*[-+*]|=\s*\w*\(", re.DOTALL
)

TABLES = [
    b'id,gpa,name\n1,3.5,Ann\n2,,Bo\n3,2.75,"C, ""d""\ne"\n',
    b"Report of 2020\r\n\r\nid;amount;day\r\n007;1,5;2020-01-31\r\n8;NA;31.01.2020\r\n",
    b"sep=|\nid|ok\n1|true\n2|\n",
    b"id\tv\n1\t1e3\n2\t-0\n",
    b"id\n1\n\n3\n",
]
JSON_LINES = [b'{"id": 1, "v": 2.5, "s": "a"}\n{"id": 2, "v": null, "o": {"k": [1]}}\n']
TABLE_WORDS = words(b', ; | "" # id NaN inf 1e999 1e-999 . - + 0x1 1_0 % null { } [ ] :')
SHEET_WORDS = words(
    b'"A0" "A1" "Z9" "B3:B2" "B0:B9" "A1:C99999" "e" "s" "b" "d" "9" "-1" "" >-1< ><'
)
ENCODINGS = [
    *[lambda content: content] * 4,
    lambda content: content.decode(errors="replace").encode("utf-16"),
    lambda content: content.decode(errors="replace").encode("utf-16")[:-1],
    lambda content: content.decode(errors="replace").encode("cp1252", "replace"),
]

PIPELINE_WORDS = words(
    b"""
    ${ ${x} ${run_date} } { [ ] [] {} : - , &a *a <<: !!binary ? | > --- # null true 0 -1 1e999
    1.5 0s 9999999999d .. / ~ . uses timeout retries schedule cron interval timezone params
    on_failure domain scale key workspace a:b
    """
)
SCHEDULED = b"""\
name: n
params: {x: 1, day: "${run_date}"}
schedule: {cron: "0 6 * * 1-5", timezone: Europe/Berlin}
on_failure: [echo, "${x}"]
parallel: 2
stages:
  a: &a {uses: sql, query: "select ${x} as v", timeout: 1m, retries: 2}
  b: {<<: *a, query: from a}
  c: {uses: export, input: b, path: "out/${day}.csv"}
"""


@pytest.mark.parametrize(
    ("suffix", "corpus", "vocabulary"),
    [(".lp", RULES, RULE_WORDS), (".xlog", XLOG, XLOG_WORDS)],
    ids=["lp", "xlog"],
)
def test_rules(suffix, corpus, vocabulary):
    path = Path(f"rules{suffix}")

    def attempt(content):
        path.write_bytes(content)
        if ENDLESS.search(content) and (suffix == ".lp" or content.count(b":-") > 1):
            solve_stage.check(SolveSettings(uses="solve", program=[path]))
        else:
            semantics = SEMANTICS[len(content) % 4] if suffix == ".lp" else None
            tables = FACTS if b"t(" in content else {}
            answer = solve([path], tables, semantics=semantics, world_views=2).answer
            for table in answer.tables.values():
                table.validate(full=True)

    assert_survives(attempt, lambda seed: mutant(seed, corpus, vocabulary))


def read_table(case):
    name, content, more = case
    Path(name).write_bytes(content)
    settings = LoadSettings(uses="load", path=name, **more)
    load.check(settings)
    result = load.run(settings, {}, StageContext("run", "t", "cpu", Listener(), run_chain))
    for table in result.tables.values():
        table.validate(full=True)


def test_tables():
    def make(seed):
        lots = random.Random(-seed)
        name = lots.choice(["t.csv"] * 4 + ["t.tsv", "t.csv.gz", "t.jsonl"])
        content = mutant(seed, JSON_LINES if name == "t.jsonl" else TABLES, TABLE_WORDS)
        content = lots.choice(ENCODINGS)(content)
        if name.endswith(".gz"):
            content = gzip.compress(content, mtime=0)[: lots.choice([None, None, -9, 5])]
        return name, content, lots.choice([{}, {"key": "id"}, {"columns": {"gpa": {"scale": 100}}}])

    assert_survives(read_table, make)


def test_parquet_files():
    table = pa.table(
        {"id": [1, 2, 3], "lists": [["a"], None, []], "pairs": [{"x": 1.5}, None, {"x": None}]}
    )
    pq.write_table(table, "sound.parquet", compression="none", store_schema=False)
    sound = Path("sound.parquet").read_bytes()

    def make(seed):
        lots, content = random.Random(seed), bytearray(sound)
        for at in lots.sample(range(len(content)), lots.choice([1, 2, 4])):
            content[at] = lots.choice([0, 255, content[at] ^ 1 << lots.randrange(8)])
        return "t.parquet", bytes(content), {}

    assert_survives(read_table, make)


def test_workbooks():
    with xlsxwriter.Workbook("sound.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row("A1", ["id", "region", "n"])
        sheet.write_column("A2", [1, 2], workbook.add_format({"num_format": "000"}))
        sheet.merge_range("B2:B3", "North", None)
        sheet.write_formula("C3", "=1/0", None, "#DIV/0!")
    with zipfile.ZipFile("sound.xlsx") as archive:
        parts = {name: archive.read(name) for name in archive.namelist() if "theme" not in name}
    names = ["xl/worksheets/sheet1.xml"] * 6 + [name for name in parts if name.startswith("xl/")]

    def make(seed):
        name = names[seed % len(names)]
        return name, mutant(seed, [parts[name]], SHEET_WORDS, re.compile(rb'"[^"]*"|>[^<]+<|.'))

    def attempt(case):
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for name, content in (parts | dict([case])).items():
                archive.writestr(name, content)
        read_table(("t.xlsx", packed.getvalue(), {}))

    assert_survives(attempt, make)


def test_pipeline_files():
    examples = sorted(path.parent.name for path in ROOT.glob("data/*/pipeline.yaml"))
    for name in examples:
        copy_example(name, Path(name))
    # Comments would take most of the edits.
    texts = [Path(name, "pipeline.yaml").read_bytes() for name in examples]
    corpus = [re.sub(rb"(?m)(^| +)#.*", b"", text) for text in texts]

    def make(seed):
        number = seed % (len(examples) + 3)
        own = corpus[number] if number < len(examples) else SCHEDULED
        return examples[number % len(examples)], mutant(seed, [own], PIPELINE_WORDS)

    def attempt(case):
        (path := Path(case[0], "pipeline.yaml")).write_bytes(case[1])
        read_pipeline(path, GivenParams())

    assert_survives(attempt, make)
