"""Reads the README and the manual: code blocks, the commands in them, headings and links."""

import itertools
import re
import shlex
import textwrap
from typing import NamedTuple

from .outside import ROOT

README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$|(?<=\n\n)((?: {4}[^\n]*\n)+)", re.DOTALL | re.MULTILINE)
_FILE_NAME = re.compile(r"^(Add to )?`([\w.-]+)`:\n\n\Z", re.MULTILINE)


class Block(NamedTuple):
    language: str
    text: str
    file: str | None
    is_addition: bool


class Command(NamedTuple):
    words: list[str]
    status: int
    printed: str | None
    """Only a `console` block's is meant to be compared."""


def blocks(page):
    text = page.read_text()
    for found in _BLOCK.finditer(text):
        adding, file = m.groups() if (m := _FILE_NAME.search(text[: found.start()])) else ("", None)
        yield Block(found[1] or "", found[2] or textwrap.dedent(found[3]), file, bool(adding))


def commands(block):
    lines = block.text.splitlines(keepends=True)
    for number, line in enumerate(lines):
        if re.match(r"\$ |kenflow ", line) and block.language in ("", "sh", "console"):
            printed = itertools.takewhile(lambda one: one[:2] != "$ ", lines[number + 1 :])
            status = re.search(r"# exits with (\d+)", line)
            yield Command(
                shlex.split(line.removeprefix("$ "), comments=True),
                int(status[1]) if status else 0,
                "".join(printed) if block.language == "console" else None,
            )


def prose(page):
    return _BLOCK.sub("", page.read_text())


def code_spans(page):
    return [span for _, span in re.findall(r"(`+)(.+?)\1", prose(page), re.DOTALL)]


def links(page):
    return re.findall(r"\]\(([^)\s]+)\)", prose(page))


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
