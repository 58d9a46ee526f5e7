"""States a solved lower layer as facts, for the rules above it."""

import re
from collections.abc import Collection

from .answers.answer import Answer
from .core.names import SETTLED, Signature, bridge_name, integer_term

_STRING_OR_LONG_NUMBER = re.compile(r""""(?:[^"\\]|\\.)*"|(?<![\w'])(-?[0-9]{10,})""")


def settled_bridges(lower: Answer, late: Collection[tuple[str, Signature]]) -> str:
    """`lower` has one world view or none. With none, the whole program has none either."""
    statements = [f"{SETTLED}."]
    for view in lower.named_views():
        for modality, atoms in (("k", view["known"]), ("m", view["known"] + view["possible"])):
            names = {signature.name for asked, signature in late if asked == modality}
            statements += [
                f"{bridge_name(modality, atom, late=True)}."
                for atom in atoms
                if atom.partition("(")[0] in names
            ]
    return _STRING_OR_LONG_NUMBER.sub(
        lambda found: integer_term(int(found[1])) if found[1] else found[0], "\n".join(statements)
    )
