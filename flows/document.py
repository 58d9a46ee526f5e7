"""Reads YAML, keeping each setting's line and leaving users' text as text."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from ..schemas.errors import InputError, Setting
from ..schemas.settings import Scalar
from ..stages.files import to_text

MOST_NODES = 200_000
_MERGE = "<<"


def plain_scalar(text: str) -> Scalar | None:
    """YAML's own guesses would make `007` an octal number and `no` a boolean."""
    if re.fullmatch(r"0|-?[1-9][0-9]{0,30}", text):
        return int(text)
    words = {"true": True, "false": False, "null": None, "~": None, "": None}
    return words.get(text, text)


@dataclass
class Document:
    path: Path
    data: Any = None
    lines: dict[Setting, int] = field(default_factory=dict)

    def place(self, setting: Setting) -> str:
        """The line of a setting, or of the nearest thing around it."""
        while setting and setting not in self.lines:
            setting = setting[:-1]
        return f"{self.path}:{self.lines.get(setting, 1)}"

    def error(self, setting: Setting, text: str) -> InputError:
        return InputError(f"{self.place(setting)}: {text}")

    def _convert(self, node: yaml.Node, at: Setting) -> Any:
        self.lines.setdefault(at, node.start_mark.line + 1)
        if len(self.lines) > MOST_NODES or len(at) > 50:
            raise self.error(at, "the file is too large or too deep. Use fewer aliases.")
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
            if key.value == _MERGE and isinstance(converted, dict):
                merged |= converted
            else:
                own[key.value] = converted
        return merged | own


def read_document(path: Path, content: bytes) -> Document:
    document = Document(path)
    text = to_text(content, path)
    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        marks = [mark for mark in (error.problem_mark, error.context_mark) if mark is not None]
        line = min(marks[0].line, text.rstrip().count("\n")) + 1
        context = f" ({error.context}, from line {marks[-1].line + 1})" if error.context else ""
        raise InputError(
            f"{path}:{line}: this is not valid YAML: {error.problem}{context}.\n"
            "Indent with spaces, close every bracket, and quote a value that has `: ` in it, or "
            "`${...}` inside brackets."
        ) from None
    except (yaml.YAMLError, RecursionError) as error:
        line = text.count("\n", 0, getattr(error, "position", 0)) + 1
        reason = getattr(error, "reason", "it nests too deeply")
        raise InputError(f"{path}:{line}: this is not valid YAML: {reason}. Mend it.") from None
    if root is not None:
        document.data = document._convert(root, ())
    return document
