"""Seeded damage to good inputs. Whatever comes of it must be an answer or a clear refusal."""

import contextlib
import os
import random
import re
import signal
import traceback
from pathlib import Path

import pytest

from kenflow.schemas.errors import KenflowError

from .quick import too_slow_for_a_quick_run

FIRST = int(os.environ.get("KENFLOW_TEST_FIRST_MUTANT", "0"))
MUTANTS = int(os.environ.get("KENFLOW_TEST_MUTANTS", "300"))
SEEDS = range(FIRST, FIRST + MUTANTS)
CPU_SECONDS_OF_A_HANG = 20
ODD_BYTES = [
    *(b"\0", b"\xff", b"\xef\xbb\xbf", b"\r", b"\n", b"\t", b"\x0c", b'"', b"'", b"\\", b" "),
    *(text.encode() for text in ("é", "\u2028", "\x85", "²", "\u0663", "İ", "😀")),
    *(b"2147483647", b"2147483648", b"-2147483648", b"18446744073709551616", b"9" * 5000),
]
_TOKEN = re.compile(rb"\w+|\s+|.", re.DOTALL)


def words(spaced):
    return [*spaced.split(), *ODD_BYTES]


def mutant(seed, corpus, vocabulary, token=_TOKEN):
    """One of `corpus` after a few edits, which draw on `vocabulary` and on the corpus itself."""
    lots = random.Random(seed)
    tokens = token.findall(lots.choice(corpus))
    for _ in range(lots.choice([1, 1, 1, 2, 2, 4])):
        at, other = lots.randrange(len(tokens) + 1), token.findall(lots.choice(corpus))
        start, edit = lots.randrange(len(other)), lots.random()
        new = (
            [lots.choice(vocabulary)]
            if lots.random() < 0.6
            else other[start:][: lots.choice([1, 1, 6])]
        )
        if edit < 0.45:
            tokens[at : at + 1] = new
        elif edit < 0.75:
            tokens[at:at] = new
        elif edit < 0.93:
            del tokens[at : at + lots.choice([1, 1, 4])]
        elif edit < 0.96:
            del tokens[at:]
        else:
            tokens[at:at] = tokens[at : at + lots.choice([1, 2, 3])] * lots.choice([2, 40, 1200])
    return b"".join(tokens)


@contextlib.contextmanager
def _ending_a_hang():
    def stop(*_signal):
        raise RuntimeError("it hangs")

    before = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS_OF_A_HANG)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def assert_survives(attempt, make):
    """Gives `attempt` what `make` makes of each seed. Reports the shortest case of each fault."""
    too_slow_for_a_quick_run()
    faults, refused = {}, 0
    for seed in SEEDS:
        case = make(seed)
        Path("last-mutant").write_text(f"{seed} {case!r}")  # for after a crash
        try:
            with _ending_a_hang():
                attempt(case)
        except KenflowError:
            refused += 1
        except (Exception, pytest.fail.Exception) as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [frame for frame in frames if "site-packages" not in frame.filename][-1]
            kind = f"{type(error).__name__} at {ours.filename}:{ours.lineno}"
            report = f"seed {seed}, {str(error)[:200]}: {repr(case)[:1500]}"
            faults[kind] = min(report, faults.get(kind, report), key=len)
    assert not faults, "\n".join(f"{kind}, {report}" for kind, report in faults.items())
    assert 0 < refused < len(SEEDS) * 0.98, "the mutants must reach both outcomes"
