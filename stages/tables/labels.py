"""Reads text that names one of a few things: booleans, symbols, and labels spelt in two ways."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping

import pyarrow as pa

from ...schemas.errors import InputError
from .cells import all_match, as_numerals, first_index, matches, pc
from .intake import setting, shown
from .text_column import TextColumn

MOST_LABELS = 1000
"""A column with more distinct values holds names or ids, in which case may well matter."""
_CODE_LENGTH = 2
"""Short codes, such as mW and MW, often differ in case alone."""

_TRUE = pa.array(["true", "t", "yes", "y", "1", "1.0", "on", "wahr", "ja", "vrai", "oui"])
_FALSE = pa.array(["false", "f", "no", "n", "0", "0.0", "off", "falsch", "nein", "faux", "non"])


def is_boolean(texts: pa.Array) -> bool:
    """`Y` and `no` are labels too, so only a declared type makes booleans of them."""
    return all_match(texts, r"(?i)^\s*(true|false)\s*$")


def as_booleans(column: TextColumn, texts: pa.Array, declared: bool) -> pa.Array:
    words = pc.utf8_lower(as_numerals(texts))
    is_true, is_false = pc.is_in(words, _TRUE), pc.is_in(words, _FALSE)
    column.refuse_any(
        pc.and_not(words.is_valid(), pc.or_(is_true, is_false)),
        "is neither true nor false. Mend it, or list it under `missing:`.",
    )
    booleans = pc.if_else(words.is_valid(), is_true, None)
    column.decide("booleans", "true and false", texts, booleans, declared)
    return booleans


def require_symbols(column: TextColumn, texts: pa.Array, has_open_blanks: bool) -> None:
    column.refuse_any(
        pc.invert(matches(texts, r"^[a-z][A-Za-z0-9_]*$")),
        "cannot be a constant, which starts with a lower-case letter and has only letters, digits "
        "and `_`. Mend it, or remove `type: symbol` and quote it in the rules.",
    )
    column.refuse_any(
        pc.is_in(texts, pa.array(["not", "missing", *(["other"] if has_open_blanks else [])])),
        "has a meaning of its own in rules. Rename it, or remove `type: symbol` and quote it.",
    )


def _tidied(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


def _look(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()


def commonest(counts: Iterable[tuple[str, int]]) -> dict[str, str]:
    """Returns, for each look, the commonest of its tidied spellings, or the first of those."""
    tidy = Counter[str]()
    for text, count in counts:
        tidy[_tidied(text)] += count
    chosen: dict[str, str] = {}
    for text, _ in tidy.most_common():
        chosen.setdefault(_look(text), text)
    return chosen


def counted(texts: pa.Array | pa.ChunkedArray) -> Iterable[tuple[str, int]]:
    values, counts = pc.value_counts(pc.drop_null(texts)).flatten()
    return zip(values.to_pylist(), counts.to_pylist(), strict=True)


def merged(column: TextColumn, texts: pa.Array, chosen: Mapping[str, str] | None) -> pa.Array:
    """Returns each cell in the commonest of the spellings that look like it."""
    if chosen is None:
        chosen = commonest(counted(column.spread(texts)))
    tidy = (text and _tidied(text) for text in texts.to_pylist())
    after = pa.array([text and chosen[_look(text)] for text in tidy], pa.string())
    column.decide("spellings", "merge", texts, after, declared=True)
    return after


def without_strays(column: TextColumn, texts: pa.Array) -> pa.Array:
    """Mends a cell that only spaces around it, or a detached accent, tell from another cell."""
    written = texts.to_pylist()
    labels = {text for text in written if text and len(text) > _CODE_LENGTH}
    mended = [tidy if text and (tidy := _tidied(text)) in labels else text for text in written]
    if mended == written:
        return texts
    after = pa.array(mended, pa.string())
    position = first_index(pc.not_equal(texts, after)) or 0
    column.warnings.append(
        f"{column.cell(position)} is taken for {shown(mended[position])}, which the column also "
        f"holds. To keep the two apart, {setting('`spellings: keep`')}."
    )
    column.decide("spellings", "strays mended", texts, after)
    return after


def require_one_spelling(column: TextColumn, texts: pa.Array, only_warn: bool) -> None:
    """A rule that matches one spelling would miss the rows with the other."""
    written, firsts = texts.to_pylist(), {}
    for position, text in enumerate(written):
        look = _look(text or "")
        first = firsts.setdefault(look, position)
        if look and written[first] != text:
            message = (
                f"{column.cell(position)} looks like {shown(written[first])} in row "
                f"{column.place(first).rpartition(' ')[2]}, but does not equal it. Mend one, or "
                f"{setting('`spellings: merge`')}. If they differ, set `spellings: keep` there."
            )
            if not only_warn and len(look) > _CODE_LENGTH:
                raise InputError(message)
            column.warnings.append(message)
            return


def point_out_invisible(column: TextColumn, texts: pa.Array) -> None:
    position = first_index(pc.not_equal(texts, pc.utf8_trim_whitespace(texts)))
    fault = "has spaces around it. They are kept, so a rule matches it only with them"
    if position is None and not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        position = first_index(matches(texts, r"[A-Za-z][\x{300}-\x{30c}\x{327}]"))
        fault = "has an accent as a character of its own, so it differs from the same word typed"
    if position is not None:
        column.warnings.append(
            f"{column.cell(position)} {fault}. To tidy such cells, {setting('`spellings: merge`')}."
        )
