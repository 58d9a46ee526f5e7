"""Reads text that names one of a few things: booleans, symbols, and labels spelt in two ways."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping

import pyarrow as pa

from ...schemas.errors import InputError
from ...schemas.settings.tables import ColumnSettings
from .cells import BLANK_WORDS, NUMERIC_BLANK, all_match, as_numerals, first_index, matches, pc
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
    is_fit = all_match(texts, rf"(?i)^\s*(true|false|{NUMERIC_BLANK})\s*$")
    return is_fit and as_numerals(texts).null_count < len(texts)


def without_blank_words(
    column: TextColumn, texts: pa.Array, given: ColumnSettings, is_key: bool
) -> pa.Array:
    """With nulls for `NA`, `NULL` and the like, but for those that the column's domain lists."""
    listed = given.domain if isinstance(given.domain, list) else []
    words = pa.array([word for word in BLANK_WORDS if word not in listed], pa.string())
    trimmed = pc.utf8_trim_whitespace(texts)
    is_blank = pc.is_in(trimmed, words)
    if not pc.any(is_blank).as_py():
        return texts
    is_na = pc.equal(trimmed, "NA").fill_null(False)
    if not listed and pc.any(is_na).as_py() and _are_codes(trimmed.filter(pc.invert(is_blank))):
        if not is_key:
            column.refuse_any(
                is_na,
                "could be a blank, or a code like the others. For a blank, "
                f"{setting('`missing: [NA]`')}. For a code, give the column `type: text` there.",
            )
        is_blank = pc.and_not(is_blank, is_na)
    if is_key:
        column.refuse_any(
            is_blank,
            "stands for a blank, and a key is never blank. Fill it in. "
            f"If it is a name, {setting('`type: text` for the column')}.",
        )
    after = pc.if_else(is_blank, None, texts)
    column.decide("missing", "blank", texts, after)
    return after


def _are_codes(texts: pa.Array) -> bool:
    """Says whether `NA` would fit among them, as Namibia does, or North America."""
    distinct = pc.unique(texts).drop_null()
    codes = pc.sum(matches(distinct, "^([A-Z]{2}|EMEA|APAC|LATAM)$"), min_count=0).as_py()
    return codes > 1 or codes == len(distinct) == 1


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
    # A word for a blank comes last, since a large table is counted with those still in it.
    for text, _ in sorted(tidy.most_common(), key=lambda pair: pair[0] in BLANK_WORDS):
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
                f"{column.cell(position)} looks like {shown(written[first])} in "
                f"{column.place(first, position)}, but does not equal it. Mend one, or "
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
