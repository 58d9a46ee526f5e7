"""A verification, for people."""

from collections.abc import Iterator

from ...schemas.traces.verify import VerificationRow

_VERDICTS = {"verified": "verified", "failed": "FAILED", "cannot_check": "cannot check"}


def verification_lines(stage: str, row: VerificationRow) -> Iterator[str]:
    under = f" under {row.semantics}" if row.semantics else ""
    sample = "" if row.seed is None else f", on a sample with --seed {row.seed}"
    yield f"{stage}: {_VERDICTS[row.verdict]}{under}{sample}"
    sides = {"fault": row.faults, "proved": row.proved, "not proved": row.not_proved}
    for label, texts in sides.items():
        yield from (f"  {label:<10}  {text}" for text in texts)
