"""Pipeline and rule files as editors save them, and the limits on YAML."""

from pathlib import Path

import pytest

from kenflow.flows.pipeline.document import MOST_BYTES, read_document
from kenflow.schemas.errors import InputError
from support.solving import solve

PIPELINE = (
    'stages:\n  a:\n    key:\n      - x: 1\n        y: "p\tq"\n    query: |\n      select 1\n'
)
DATA = {"stages": {"a": {"key": [{"x": 1, "y": "p\tq"}], "query": "select 1\n"}}}


def read(text):
    return read_document(Path("p.yaml"), text if isinstance(text, bytes) else text.encode()).data


@pytest.mark.parametrize(
    "saved",
    [
        PIPELINE.encode("utf-8-sig"),
        PIPELINE.replace("\n", "\r\n").encode("utf-16"),
        PIPELINE.replace("  ", "\t"),
        PIPELINE.replace("query: ", "query:\u00a0"),
        PIPELINE.replace("    ", "\t"),
        PIPELINE.replace(": ", ":\t").replace("a:", "a:\t# note\n\t"),
    ],
)
def test_a_pipeline(saved):
    assert read(saved) == DATA


def test_tabs_whose_width_matters_are_refused():
    with pytest.raises(InputError, match=r"p.yaml:3: the file mixes tabs and spaces"):
        read("a:\n  b:\n\tc: 1\n")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("suffix", [".lp", ".xlog"])
def test_rules(encoding, suffix):
    shown = "#show\tq/1." if suffix == ".lp" else "?-\tq(X)."
    path = Path(f"rules{suffix}")
    path.write_bytes(f'p("Zoë").\r\nq(X)\t:-\r\n\tp(X).\r\n{shown}\r\n'.encode(encoding))
    assert solve([path]).known == ['q("Zoë")']


def test_merges():
    assert read("a: &a {x: 1}\nb: &b {x: 2, y: 2}\nc: {<<: [*a, *b]}")["c"] == {"x": 1, "y": 2}


def doubling(first, levels):
    lines = [f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]" for n in range(levels)]
    return "\n".join([f"a0: &a0 {first}", *lines])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * (MOST_BYTES + 1), "the limit for YAML is 1 MiB"),
        (doubling("x", 40), "Use fewer aliases"),
        (doubling("x" * 10_000, 12), "Use fewer aliases"),
        ("a: &a [*a]", "too deep"),
        ("a: " + "[" * 5000, "nests too deeply"),
        ("- " * 5000, "nests too deeply"),
    ],
    ids=range(6),
)
def test_limits(text, message):
    with pytest.raises(InputError, match=message):
        read(text)
