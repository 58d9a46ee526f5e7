"""A file of rules: its text, what it includes, and what in it has no meaning here."""

import bisect
import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from ....schemas.errors import InputError, Setting
from ...base.files import exists, read_bytes, require_file, to_text
from ..core.names import HIDDEN, IDENTIFIER, Signature
from .nesting import MOST_DEPTH, first_too_deep
from .xlog.declarations import Translation

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]|\\["\\n])*"|%\*|%.*|#!.*|"|#script\b')
# As in clingo, a `%` hides the rest of its line even inside a block comment.
_COMMENT_BRACKET = re.compile(r"%\*|\*%|%.*")
_INCLUDE = re.compile(r'#include\s*"( *)"\s*\.')
_SHOWN_SIGNATURE = re.compile(rf"#show\s*(?:(-?)\s*({IDENTIFIER})\s*/\s*(\d+)\s*)?\.(?!\.)")
_LONG_NUMBER = re.compile(r"[0-9](?:[0-9]{9,}|[xob][0-9a-fA-F]{8,})")

MOST_ARGUMENTS = 10_000

_NO_OPTIMUM = "have no meaning for world views. State the preference as rules, or rank in SQL."
_REFUSED = {
    r":~": f"weak constraints {_NO_OPTIMUM}",
    r"#m(?:in|ax)imi[sz]e\b": f"#minimize and #maximize, like weak constraints, {_NO_OPTIMUM}",
    r"#program\b(?!\s*base\s*(?:\(\s*\)\s*)?\.)": "only the `base` part is grounded. Remove this.",
    r"#include\s*<": "clingo's built-in includes need several parts. Include a file instead.",
    r"#theory\b": "the only theory atoms are &k{...} and &m{...}. Remove this #theory.",
    r"@(?![^\[\]]*\])": "external functions are never run. Compute this in a `sql` stage.",
    HIDDEN: f"names that start with `{HIDDEN}` are reserved. Choose another.",
}


class Source(NamedTuple):
    """The three texts are equally long, so one offset serves for all."""

    path: Path
    content: bytes
    text: str
    code: str
    """With spaces for comments."""
    skeleton: str
    """With spaces for what is inside strings, too: safe to search."""
    translation: Translation | None = None
    """Of an xlog file, whose three texts are in the `.lp` language."""

    @classmethod
    @functools.lru_cache(maxsize=16)  # a file is read to check it, to digest it and to solve it
    def parse(cls, path: Path, content: bytes) -> Self:
        text = to_text(content, path)
        unmasked = cls(path, content, text, text, text)
        if path.suffix.lower() == ".xlog":
            from .xlog.translation import translate  # the parser library is slow to import

            text, translation = translate(text, unmasked.error)
            unmasked = cls(path, content, text, text, text, translation)
        source = cls(path, content, text, *_mask(unmasked), unmasked.translation)
        if not source.translation:
            _refuse_meaningless(source)
        _refuse_wide_integers(source)
        if (offset := first_too_deep(source.skeleton)) is not None:
            raise source.error(
                offset,
                f"this term is nested too deeply: the limit is {MOST_DEPTH:,} levels of brackets "
                "and operators. Split it over several rules.",
            )
        return source

    def as_written(self) -> "Source":
        text = self.translation.original if self.translation else self.text
        return Source(self.path, self.content, text, text, text)

    def origin(self, offset: int) -> int:
        """The same place in the text as written."""
        found = self.translation
        return found.origins[bisect.bisect_right(found.starts, offset) - 1] if found else offset

    def place(self, offset: int) -> str:
        if self.translation:
            return self.as_written().place(self.origin(offset))
        line = self.text.count("\n", 0, offset) + 1
        return f"{self.path}:{line}:{offset - self.text.rfind(chr(10), 0, offset)}"

    def message(self, offset: int, text: str) -> str:
        """Names the place, and quotes the user's own line."""
        if self.translation:
            return self.as_written().message(self.origin(offset), text)
        start = max(self.text.rfind("\n", 0, offset) + 1, offset - 80)
        line = self.text[start : offset + 80].partition("\n")[0].replace("\t", " ")
        return f"{self.place(offset)}: {text}\n    {line}\n    {' ' * (offset - start)}^"

    def error(self, offset: int, text: str) -> InputError:
        return InputError(self.message(offset, text))

    def shown_signatures(self) -> Iterator[Signature | None]:
        """What `#show p/1.` statements name, and None for a bare `#show.`"""
        yield from self.translation.queried if self.translation else ()
        for show in _SHOWN_SIGNATURE.finditer(self.skeleton):
            if show[3] and _value(show[3]) > MOST_ARGUMENTS:
                raise self.error(show.start(), f"an arity above {MOST_ARGUMENTS:,}. Mend it.")
            yield Signature(show[1] + show[2], int(show[3])) if show[2] else None

    def includes(self) -> list[re.Match[str]]:
        """Those that start a statement. Any other is left for clingo to refuse."""
        return [
            include
            for include in _INCLUDE.finditer(self.skeleton)
            if self.skeleton[: include.start()].rstrip()[-1:] in ("", ".", "]")
        ]


def _mask(source: Source) -> tuple[str, str]:
    text, at = source.text, 0
    if '"' not in text and "%" not in text and "#" not in text:
        return text, text
    code, skeleton = [], []
    while found := _STRING_OR_COMMENT.search(text, at):
        start, end = found.span()
        if found[0] == "#script":
            raise source.error(start, "#script is never run. Compute the values in a `sql` stage.")
        if found[0] == '"':
            raise source.error(
                start,
                "this string is not closed on its line, or has a stray backslash. "
                'Inside a string, write \\\\, \\" and \\n.',
            )
        if found[0] == "%*":
            end = _comment_end(source, start)
        if found[0].startswith('"'):
            kept, hidden = found[0], '"' + " " * (end - start - 2) + '"'
        else:
            kept = hidden = " " * (end - start)
        code += [text[at:start], kept]
        skeleton += [text[at:start], hidden]
        at = end
    return "".join(code) + text[at:], "".join(skeleton) + text[at:]


def _comment_end(source: Source, start: int) -> int:
    depth = 0
    for bracket in _COMMENT_BRACKET.finditer(source.text, start):
        depth += {"%*": 1, "*%": -1}.get(bracket[0], 0)
        if depth == 0:
            return bracket.end()
    raise source.error(
        start, "this comment is never closed. End it with *%, on a line with no other %."
    )


def _refuse_meaningless(source: Source) -> None:
    skeleton = source.skeleton
    # clingo's Python binding aborts the process when it reports such a character itself.
    if not skeleton.isascii() and (stray := re.search(r"[^\0-\x7f]", skeleton)):
        raise source.error(
            stray.start(),
            f"syntax error: {stray[0]!r} can stand only in a string or a comment. "
            'Write text in straight quotes, as in "Zoë".',
        )
    for pattern, reason in _REFUSED.items():
        # Looking for one character is far quicker, and a large file of facts has none of these.
        if pattern[0] in skeleton and (found := re.search(pattern, skeleton)):
            raise source.error(found.start(), reason)


def _refuse_wide_integers(source: Source) -> None:
    for start, end, value in wide_integers(source.skeleton):
        if not -(2**63) <= value < 2**63:
            raise source.error(
                start,
                f"{source.text[start:end][:100]} is out of range: integers have 64 bits. Use "
                "larger units; write an id in quotes, and give its column `type: text`.",
            )


@functools.lru_cache(maxsize=16)
def wide_integers(skeleton: str) -> list[tuple[int, int, int]]:
    """Where each literal starts and ends that clingo's 32 bits cannot hold, and its value."""
    found = []
    for number in _LONG_NUMBER.finditer(skeleton):
        start, value = number.start(), _value(number[0])
        if re.match(r"[\w']", skeleton[start - 1 : start]):
            continue
        before = skeleton[max(0, start - 200) : start].rstrip()
        if before.endswith("-") and not re.search(
            r"(?:[\w')\"]|[\w)]\s*\|)(?<!\bnot)\s*-$", before
        ):
            start, value = skeleton.rindex("-", 0, start), -value
        if not -(2**31) <= value < 2**31:
            found.append((start, number.end(), value))
    return found


def _value(numeral: str) -> int:
    try:
        return int(numeral[:100], 0)
    except ValueError:
        return 0  # clingo reports the syntax


def read_sources(paths: Sequence[Path]) -> list[Source]:
    """The files and all that they include, each once."""
    sources: dict[Path, Source] = {}

    def read(path: Path, setting: Setting | None) -> None:
        if path.resolve() in sources:
            return
        source = sources[path.resolve()] = Source.parse(path, read_bytes(path, setting))
        for include in source.includes():
            named = Path(source.text[include.start(1) : include.end(1)])
            # Beside the including file first, so that a pipeline runs alike from any folder.
            included = path.parent / named
            if not exists(included) and exists(named):
                included = named
            try:
                require_file(included)
            except InputError as error:
                raise source.error(include.start(), str(error)) from None
            read(included, None)

    for index, path in enumerate(paths):
        read(path, ("program", index))
    return _with_default_queries(list(sources.values()))


def _with_default_queries(sources: list[Source]) -> list[Source]:
    """Where nothing says what to show, xlog shows the heads of its modal rules."""
    if not any(source.translation for source in sources) or any(
        "#show" in source.skeleton for source in sources
    ):
        return sources

    def showing(source: Source) -> Source:
        heads = dict.fromkeys(source.translation.modal_heads if source.translation else ())
        shows = "".join(f"#show {head}." for head in heads)
        return source._replace(
            text=source.text + shows, code=source.code + shows, skeleton=source.skeleton + shows
        )

    return list(map(showing, sources))
