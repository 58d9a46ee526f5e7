"""A file of rules, parsed by the front end for its language, and the files that it includes."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

from ....schemas.errors import InputError, Setting
from ...base.files import exists, read_bytes, require_file, to_text
from ..core.names import Signature
from .parser import Parser
from .places import RuleFile
from .tree import Declaration, PlainFacts, Rule, Statement, Unread
from .xlog.declarations import XlogNotes

if TYPE_CHECKING:
    from .sql.script import Script


@dataclasses.dataclass(eq=False, repr=False)
class Source:
    """One file's statements, with the text that they were read from."""

    file: RuleFile
    statements: list[Statement]
    xlog: XlogNotes | None = None
    sql: "Script | None" = None
    """A `.sql` file's queries. It has no statements until they are compiled over tables."""

    @classmethod
    @functools.lru_cache(maxsize=16)  # a file is read to check it, to digest it and to solve it
    def parse(cls, path: Path, content: bytes) -> Self:
        return cls.parse_anew(path, content)

    @classmethod
    def parse_anew(cls, path: Path, content: bytes, advice: str = "") -> Self:
        """Returns a source that shares nothing with any other. `advice` ends each of its errors."""
        file = RuleFile(path, to_text(content, path))
        file.advice = advice
        if path.suffix.lower() == ".xlog":
            from .xlog.translation import translate  # the parser library is slow to import

            return cls(file, *translate(file))
        if path.suffix.lower() == ".sql":
            from .sql.script import Script  # so is this one

            return cls(file, [], sql=Script.parse(file))
        return cls(file, list(Parser(file.whole, is_own=False).statements()))

    @property
    def path(self) -> Path:
        return self.file.path

    @functools.cached_property
    def declarations(self) -> list[Declaration]:
        return [found for found in self.statements if isinstance(found, Declaration)]

    def declared(self, *directives: str) -> list[Declaration]:
        return [found for found in self.declarations if found.directive in directives]

    def shown_signatures(self) -> list[Signature | None]:
        """What `#show p/1.` statements and xlog's queries name, and None for a bare `#show.`"""
        queried = self.xlog.queried if self.xlog else []
        return [*queried, *(show.signature for show in self.declared("#show"))]

    @property
    def shows_terms(self) -> bool:
        return any(isinstance(rule, Rule) and rule.directive == "#show" for rule in self.statements)

    @property
    def has_show(self) -> bool:
        return bool(self.declared("#show")) or self.shows_terms

    def mentions(self, name: str) -> bool:
        return name in self.file.words or self._left_as_text(
            rf"(?<![\w']){re.escape(name)}(?![\w'])"
        )

    def has_large_numbers(self) -> bool:
        """Whether any has five digits or more."""
        is_parsed = any(isinstance(word, int) and abs(word) >= 10_000 for word in self.file.words)
        return is_parsed or self._left_as_text(r"[0-9](?<![\w'][0-9])[0-9]{4}")

    def _left_as_text(self, word: str) -> bool:
        """Looks for one word in the stretches that would take too long to parse for that."""
        places = (
            found.place for found in self.statements if isinstance(found, PlainFacts | Unread)
        )
        search = re.compile(word).search
        return any(search(self.file.text, place.start, place.end) for place in places)


def read_out(statements: Iterable[Statement], facts: bool = False) -> Iterator[Statement]:
    """Parses the rules that were left unread, and if `facts`, the plain facts too."""
    for statement in statements:
        if isinstance(statement, Unread) or (facts and isinstance(statement, PlainFacts)):
            yield from Parser(statement.place, is_own=True).statements(not facts, skip_rules=False)
        else:
            yield statement


def rules_in(sources: Iterable[Source], facts: bool = False) -> list[Rule]:
    """All their rules as the user wrote them. Plain facts are left out, unless `facts`."""
    statements = (found for source in sources for found in read_out(source.statements, facts))
    return [statement for statement in statements if isinstance(statement, Rule)]


def read_sources(
    paths: Sequence[Path], contents: list[tuple[Path, bytes]] | None = None
) -> list[Source]:
    """The files and all that they include, each once. `contents` gets even one that is refused."""
    sources: dict[Path, Source] = {}

    def read(path: Path, setting: Setting | None) -> None:
        if path.resolve() in sources:
            return
        content = read_bytes(path, setting)
        if contents is not None:
            contents.append((path, content))
        source = sources[path.resolve()] = Source.parse(path, content)
        for include in source.declared("#include"):
            # Beside the including file first, so that a pipeline runs alike from any folder.
            named, included = Path(include.name), path.parent / include.name
            if not exists(included) and exists(named):
                included = named
            try:
                require_file(included)
            except InputError as error:
                raise include.place.error(str(error)) from None
            read(included, None)

    for index, path in enumerate(paths):
        read(path, ("program", index))
    return with_default_queries(list(sources.values()))


def with_default_queries(sources: list[Source]) -> list[Source]:
    """Where nothing says what to show, xlog shows the heads of its modal rules."""
    if not any(source.xlog for source in sources) or any(source.has_show for source in sources):
        return sources

    def showing(source: Source) -> Source:
        heads = source.xlog.modal_heads.items() if source.xlog else ()
        shows = [Declaration("#show", place, signature) for signature, place in heads]
        return dataclasses.replace(source, statements=source.statements + shows)

    return list(map(showing, sources))
