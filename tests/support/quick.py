"""Decides which tests `make quick` runs. A new test is among them unless a rule leaves it out.

- The long random runs are left out, which are in the files named `test_*against_*.py`.
- So is a test that starts a server, a browser, a compiler, a fuzzer or a process in the background.
  It needs no mark, since the code that starts those calls `too_slow_for_a_quick_run`.
- Any other test that takes more than a second or two is left out by the mark `slow`.
- Of a file's tests that run the command, only the first is taken.
- Of a function's cases, only the first, the last and one from the middle are taken.
"""

import itertools

_is_quick_run = False


def too_slow_for_a_quick_run():
    if _is_quick_run:
        import pytest  # the benchmarks come here too, and run without it

        pytest.skip("left to `make test`")


def begin_quick_run(tests):
    """Returns those of `tests` that are to run, in their order."""
    global _is_quick_run
    _is_quick_run = True
    chosen, files_with_a_command = [], set()
    short = [t for t in tests if "against_" not in t.path.name and not t.get_closest_marker("slow")]
    for (path, _), group in itertools.groupby(short, lambda t: (t.path, t.originalname)):
        cases = list(group)
        if "kenflow" not in cases[0].fixturenames:
            chosen += dict.fromkeys([cases[0], cases[len(cases) // 2], cases[-1]])
        elif path not in files_with_a_command:
            files_with_a_command.add(path)
            chosen.append(cases[0])
    return chosen
