"""Reads YAML, and keeps each setting's line so that an error can point at it.

Only plain integers, booleans and nulls are converted. All else stays the text that the user wrote.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from ...schemas.errors import InputError, Setting
from ...schemas.settings.stage import Scalar
from ...stages.base.files import to_text

MOST_BYTES = 2**20
MOST_NODES = 200_000
MOST_CHARACTERS = 2**24
"""With every alias written out."""
MOST_DEPTH = 50
_MERGE = "<<"
_OTHER_SPACES = "\t\u00a0"


def plain_scalar(text: str) -> Scalar | None:
    """Types an unquoted value. YAML's own guesses would make `007` octal and `no` a boolean."""
    if re.fullmatch(r"0|-?[1-9][0-9]{0,30}", text):
        return int(text)
    words = {"true": True, "false": False, "null": None, "~": None, "": None}
    return words.get(text, text)


@dataclass
class Document:
    """Holds a YAML file's data, and the line of each setting in it."""

    path: Path
    data: Any = None
    lines: dict[Setting, int] = field(default_factory=dict)
    _characters: int = 0

    def place(self, setting: Setting) -> str:
        """The line of a setting, or of the nearest thing around it."""
        while setting and setting not in self.lines:
            setting = setting[:-1]
        return f"{self.path}:{self.lines.get(setting, 1)}"

    def error(self, setting: Setting, text: str) -> InputError:
        return InputError(f"{self.place(setting)}: {text}")

    def _convert(self, node: yaml.Node, at: Setting) -> Any:
        self.lines.setdefault(at, node.start_mark.line + 1)
        self._characters += len(node.value) + (len(str(at[-1])) if at else 0)
        if len(self.lines) > MOST_NODES or self._characters > MOST_CHARACTERS:
            raise self.error(
                at,
                f"the file is too large with its aliases written out: the limit is {MOST_NODES:,} "
                f"values and {MOST_CHARACTERS:,} characters. Use fewer aliases.",
            )
        if len(at) > MOST_DEPTH:
            raise self.error(
                at,
                f"this is too deep: the limit is {MOST_DEPTH} levels. Does an alias hold itself?",
            )
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else plain_scalar(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*at, index)) for index, item in enumerate(node.value)]
        own, merged = {}, {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(f"{self.path}:{line}: a key must be a name. Put this in quotes.")
            if key.value in own:
                raise InputError(
                    f"{self.path}:{line}: the key `{key.value}` is repeated from line "
                    f"{self.lines[(*at, key.value)]}. Remove or rename one."
                )
            self.lines[(*at, key.value)] = line
            converted = self._convert(value, (*at, key.value))
            parts = converted if isinstance(converted, list) else [converted]
            if key.value == _MERGE and all(isinstance(part, dict) for part in parts):
                for part in reversed(parts):
                    merged |= part
            else:
                own[key.value] = converted
        return merged | own


class _Loader(yaml.BaseLoader):
    """Stops at the limit on depth, before the scanner has read on through any more brackets."""

    def fetch_more_tokens(self) -> None:
        if self.flow_level + len(self.indents) > MOST_DEPTH:
            problem = f"it nests too deeply, past the limit of {MOST_DEPTH} levels"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark())
        super().fetch_more_tokens()


class _TabsAsSpaces(_Loader):
    """The scanner decides by `peek` and copies text by `prefix`, so a tab in a value stays."""

    def peek(self, index: int = 0) -> str:
        character = super().peek(index)
        return " " if character in _OTHER_SPACES else character


def read_document(path: Path, content: bytes) -> Document:
    if len(content) > MOST_BYTES:
        raise InputError(
            f"{path} is too large: the limit for YAML is {MOST_BYTES // 2**20} MiB. "
            "Move long lists into tables, or check that this is the pipeline file."
        )
    text = to_text(content, path)
    try:
        return _read(path, text, _Loader)
    except InputError:
        if not any(space in text for space in _OTHER_SPACES):
            raise
    return _read_with_tabs(path, text)


def _read_with_tabs(path: Path, text: str) -> Document:
    """YAML forbids tabs, whose width is unknown. They are taken where it makes no difference."""
    readings, refusals = [], []
    for width in (2, 4, 8):
        spaced = re.sub(
            r"(?m)^[ \t]+(-\t)?", lambda lead, width=width: lead[0].expandtabs(width), text
        )
        try:
            readings.append(_read(path, spaced, _TabsAsSpaces))
        except InputError as refusal:
            refusals.append(refusal)
    if not readings:
        raise refusals[0]
    if any(_shape(other.data) != _shape(readings[0].data) for other in readings):
        line = text.count("\n", 0, text.index("\t")) + 1
        raise InputError(
            f"{path}:{line}: the file mixes tabs and spaces, and its sense depends on how wide a "
            "tab is. Indent with spaces."
        )
    return readings[0]


def _shape(data: Any) -> Any:
    """Without the indentation inside a text of several lines, such as a query."""
    if isinstance(data, dict):
        return {key: _shape(value) for key, value in data.items()}
    if isinstance(data, list):
        return list(map(_shape, data))
    return data.split() if isinstance(data, str) else data


def _read(path: Path, text: str, loader: type[yaml.BaseLoader]) -> Document:
    document = Document(path)
    try:
        root = yaml.compose(text, loader)
    except yaml.MarkedYAMLError as error:
        marks = [mark for mark in (error.problem_mark, error.context_mark) if mark is not None]
        line = min(marks[0].line, text.rstrip().count("\n")) + 1
        context = f" ({error.context}, from line {marks[-1].line + 1})" if error.context else ""
        raise InputError(
            f"{path}:{line}: this is not valid YAML: {error.problem}{context}.\n"
            "Indent with spaces, close every bracket, and quote a value that has `: ` in it, or "
            "`${...}` inside brackets."
        ) from None
    except yaml.YAMLError as error:
        line = text.count("\n", 0, getattr(error, "position", 0)) + 1
        reason = getattr(error, "reason", error)
        raise InputError(f"{path}:{line}: this is not valid YAML: {reason}. Mend it.") from None
    if root is not None:
        document.data = document._convert(root, ())
    return document
