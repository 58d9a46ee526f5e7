"""Makes the node that names a blank, a row or a choice which decides an atom."""

from ..engine.core.formulas import Blank
from .deciders import Decider
from .filling_text import alternatives, meanings, spelt, unknown_fields, unknown_text, values_text
from .ground import Instance
from .rows import Unknown, cell_of
from .wording import Reason, instance_reason, label, reason


def decider_reason(decider: Decider) -> Reason:
    subject = decider.subject
    if isinstance(subject, Instance):
        found = instance_reason("open_choice", subject)
        return found | {"text": f"the choice at {found['text']}"}
    if not isinstance(subject, Unknown | Blank):
        return reason("open_choice", f"whether {label(subject)} holds", atom=label(subject))
    cell = cell_of(subject) if isinstance(subject, Blank) else subject
    fields, sure = unknown_fields(cell), []
    for verb, options in (("holds", decider.holds_if), ("fails", decider.fails_if)):
        if options is None:
            fields[f"{verb}_if"], sure = None, ["its cut-offs were not found"]
        elif isinstance(subject, Blank):
            fields[f"{verb}_if"] = spelt(cell, options)
            sure += [f"it {verb} for {alternatives(cell, options)}"] if options else []
        elif cell.column:
            values = [option[-1] for option in options if option]
            fields[f"{verb}_if"] = spelt(cell, meanings(cell, values))
            sure += [f"it {verb} for {values_text(cell, values)}"] if values else []
        else:
            fields[f"{verb}_if"] = ["exists" if option else "absent" for option in options]
            sure += [f"it {verb} {'with' if row else 'without'} the row" for row in options]
    text = (
        f"the blank {unknown_text(cell)}" if cell.column else f"whether {unknown_text(cell)} exists"
    )
    kind = "blank" if cell.column else "optional_row"
    return reason(kind, f"{text}: {'; '.join(sure)}" if sure else text, **fields)
