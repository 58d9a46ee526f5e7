"""Restates clingo's messages in terms of the user's own files, each with its cure."""

import bisect
import re
from collections.abc import Collection

from clingo import MessageCode

from ....schemas.errors import InputError, KenflowError, suggest
from ..core.names import IDENTIFIER, Signature
from .rewriting import Rewritten
from .source import Source
from .subjective import split, statement_around

MOST_MESSAGES = 200_000

_POSITION = re.compile(r"<block>:(\d+):(\d+)[-:\d]*: (\w+): (.*)")


class Diagnostics:
    """clingo calls every text `<block>`, so each file is given lines that no other has."""

    def __init__(self) -> None:
        self._messages: dict[str, tuple[MessageCode, str]] = {}
        self._logged = 0
        self._files: list[Rewritten] = []
        self._first_lines = [1]

    def log(self, code: MessageCode, message: str) -> None:
        self._logged += 1
        # The first line has the place and the kind; one rule can send the same for every row.
        self._messages.setdefault(message.partition("\n")[0], (code, message))

    def register(self, file: Rewritten, text: str) -> str:
        """What to give clingo for the file's text, in which some statements may be blanked."""
        padding = "\n" * (self._first_lines[-1] - 1)
        self._files.append(file)
        self._first_lines.append(self._first_lines[-1] + file.text.count("\n") + 3)
        return padding + text

    def error(self, cause: RuntimeError) -> KenflowError:
        """The first error; those after it are often only its echoes."""
        for _, message in self._messages.values():
            position = _POSITION.match(message)
            if position and position[3] == "error":
                return self._explain_error(message, position)
        return KenflowError(f"clingo failed: {cause}")

    def warnings(self, defined: Collection[Signature]) -> list[str]:
        explained = []
        for code, message in self._messages.values():
            if position := _POSITION.match(message):
                source, offset = self._locate(position)
                detail = " ".join(message.split("\n")[1:]).strip()
                text = _explain_warning(code, position[4].rstrip(":"), detail, defined)
                explained.append(f"{source.place(offset)}: {text}")
        if self._logged >= MOST_MESSAGES:
            explained.append("There may be more warnings. Mend those above to see them.")
        return list(dict.fromkeys(explained))

    def _locate(self, position: re.Match[str]) -> tuple[Source, int]:
        line = int(position[1])
        index = min(bisect.bisect_right(self._first_lines, line), len(self._files)) - 1
        file = self._files[index]
        return file.source, file.offset_in_source(
            line - self._first_lines[index] + 1, int(position[2])
        )

    def _explain_error(self, message: str, position: re.Match[str]) -> InputError:
        source, offset = self._locate(position)
        summary = position[4].rstrip(":")
        unsafe = [note for note in _POSITION.finditer(message) if note[4].endswith("is unsafe")]
        if unsafe:
            named = [note for note in unsafe if not note[4].startswith("'#")]
            source, offset = self._locate((named or unsafe)[0])
            name = named[0][4].split("'", 1)[1].rpartition("'")[0] if named else "_"
            return source.error(offset, _unsafe_variable(source, offset, name))
        if "theory atom" in summary:
            return source.error(offset, "the only theory atoms are &k{...} and &m{...}. Use those.")
        if summary.startswith(("syntax error", "lexer error")):
            return source.error(offset, f"{summary}. {_syntax_cure(source, offset, summary)}")
        return source.error(offset, f"{summary}. Mend or remove this statement.")


def _unsafe_variable(source: Source, offset: int, name: str) -> str:
    start, end = statement_around(source.skeleton, offset)
    quote = f'write it in quotes, "{name}", since a capital letter starts a variable.'
    if name == "_":
        return "`_` is an unsafe variable here: nothing says which values it takes. Give a value."
    if ":" not in source.skeleton[start:end]:
        return f"`{name}` is an unsafe variable. If it is a value, {quote}"
    return (
        f"`{name}` is an unsafe variable: nothing says which values it takes. "
        f"Add a positive literal that binds it; or if it is a value, {quote}"
    )


def _syntax_cure(source: Source, offset: int, summary: str) -> str:
    if re.search(r"\d\.\d", source.skeleton[max(0, offset - 12) : offset + 2]):
        return "Rules have no decimals: give the column a `scale`, and write 3.5 as 350."
    if "EOF" in summary:
        return "End the last statement with a full stop."
    return "Look for a missing full stop, comma or bracket just before this."


def _explain_warning(
    code: MessageCode, summary: str, detail: str, defined: Collection[Signature]
) -> str:
    if code == MessageCode.OperationUndefined:
        return undefined_operation(detail, summary)
    if code != MessageCode.AtomUndefined or not (signature := _signature_in(detail)):
        return f"{summary}: {detail}"
    if signature in defined:
        return f"no fact or rule gives this form of `{signature}`. Check its arguments."
    return undefined_predicate(signature, defined)


def undefined_operation(term: str, summary: str = "operation undefined") -> str:
    dropped = "an element of an aggregate" if "tuple" in summary else "an instance of this rule"
    return (
        f"{summary} in `{term}`, so {dropped} was dropped. "
        "Guard against zero divisors and against text in arithmetic."
    )


def undefined_predicate(signature: Signature, defined: Collection[Signature]) -> str:
    hint = suggest(str(signature), map(str, defined), "predicates")
    cure = hint if hint.startswith("Did") else f"If that is meant, add `#defined {signature}.`"
    return f"`{signature}` is never defined, so it never holds. {cure}"


def _signature_in(detail: str) -> Signature | None:
    """Of an atom or a signature as clingo prints it."""
    detail = re.sub(r'"(?:[^"\\]|\\.)*"', '""', detail)
    if detail.startswith("(-"):
        detail = detail[1:-1]
    found = re.fullmatch(rf"(-?{IDENTIFIER})(?:/(\d+)|\((.*)\))?", detail)
    if found is None:
        return None
    arity = len(split(detail, found.span(3), ",")) if found[3] else int(found[2] or 0)
    return Signature(found[1], arity)
