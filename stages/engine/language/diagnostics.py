"""Restates clingo's messages in terms of the user's own files, each with its cure."""

import functools
import re
from collections.abc import Collection
from pathlib import Path

from clingo import MessageCode

from ....schemas.errors import InputError, KenflowError, suggest
from ..core.names import Signature
from .parser import Parser
from .places import Place, RuleFile
from .printer import Printed
from .tokens import syntax_cure

MOST_MESSAGES = 200_000

_POSITION = re.compile(r"<block>:(\d+):(\d+)[-:\d]*: (\w+): (.*)")


class Diagnostics:
    """Collects what clingo says about a printed program."""

    def __init__(self, printed: Printed) -> None:
        self._printed = printed
        self._messages: dict[str, tuple[MessageCode, str]] = {}
        self._logged = 0

    def log(self, code: MessageCode, message: str) -> None:
        self._logged += 1
        # The first line has the place and the kind; one rule can send the same for every row.
        self._messages.setdefault(message.partition("\n")[0], (code, message))

    def error(self, cause: RuntimeError) -> KenflowError:
        """The first error; those after it are often only its echoes."""
        for _, message in self._messages.values():
            position = _POSITION.match(message)
            if position and position[3] == "error":
                return self._explain_error(message, position)
        return KenflowError(f"clingo failed: {cause}")

    def warnings(self, defined: Collection[Signature]) -> list[str]:
        explained = []
        # Many rules may read one undefined predicate, and the search for a like name is slow.
        explain = functools.cache(functools.partial(_explain_warning, defined=defined))
        for code, message in self._messages.values():
            if position := _POSITION.match(message):
                detail = " ".join(message.split("\n")[1:]).strip()
                text = explain(code, position[4].rstrip(":"), detail)
                explained.append(f"{self._locate(position)}: {text}")
        if self._logged >= MOST_MESSAGES:
            explained.append("There may be more warnings. Mend those above to see them.")
        return list(dict.fromkeys(explained))

    def _locate(self, position: re.Match[str]) -> Place:
        return self._printed.place(int(position[1]), int(position[2]))

    def _explain_error(self, message: str, position: re.Match[str]) -> InputError:
        place, summary = self._locate(position), position[4].rstrip(":")
        if unsafe := [
            note for note in _POSITION.finditer(message) if note[4].endswith("is unsafe")
        ]:
            named = [note for note in unsafe if not note[4].startswith("'#")]
            place = self._locate((named or unsafe)[0])
            name = named[0][4].split("'", 1)[1].rpartition("'")[0] if named else "_"
            return place.error(_unsafe_variable(place, name))
        if summary.startswith(("syntax error", "lexer error")):  # in a stretch that was left unread
            return place.error(f"{summary}. {syntax_cure(place)}")
        return place.error(f"{summary}. Mend or remove this statement.")


def _unsafe_variable(place: Place, name: str) -> str:
    quote = f'write it in quotes, "{name}", since a capital letter starts a variable.'
    if name == "_":
        return "`_` is an unsafe variable here: nothing says which values it takes. Give a value."
    if ":" not in place.text:
        return f"`{name}` is an unsafe variable. If it is a value, {quote}"
    return (
        f"`{name}` is an unsafe variable: nothing says which values it takes. "
        f"Add a positive literal that binds it; or if it is a value, {quote}"
    )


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
    # clingo writes a variable of its own as `#Range0` or the like, and a negated atom in brackets.
    text = re.sub(r"#(?=[A-Z])", "V", detail).removeprefix("(")
    parser = Parser(RuleFile(Path(), text).whole, is_own=True)
    try:
        atom = parser.signed_atom()
        return parser.signature(atom) if parser.token == "/" else atom.signature
    except InputError:
        return None
