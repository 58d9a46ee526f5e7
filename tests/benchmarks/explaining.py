"""Explaining an atom of a million-row run, and listing the blanks that its answers depend on."""

import statistics
import time
from pathlib import Path

from loading import adult_repeated
from measuring import KENFLOW, report, run_once, side_by_side

from kenflow.stages.base.files import flush_to_disk
from kenflow.stages.store.layout import Store, file_digest
from kenflow.stages.store.solves import read_run
from kenflow.stages.tables.encoding import write_large
from support.outside import ADULT, ROOT

# Far down the table: a row of each status, and one whose answer comes through the braces.
ATOMS = {
    "known": "qualifies(976831)",
    "false": "qualifies(976832)",
    "possible": "qualifies(976858)",
    "known, through &m": "ask_employer(976858)",
}


def seconds_to_keep_the_input():
    """All that a run does which `explain` needs and the answer does not."""
    (solved,) = read_run(Store.open(Path("explained"))).solves()
    table, path = solved.inputs["person"].read(), Path("kept.parquet")
    start = time.perf_counter()
    write_large(table, path, lambda _rows: None)
    flush_to_disk(path)
    file_digest(path)
    return time.perf_counter() - start


def explaining(options):
    if not ADULT.exists():
        print(f"explaining: not measured, UCI Adult is not at {ADULT}")
        return
    adult_repeated(Path("people.csv"))
    Path("three.lp").write_text("a; b.\nc :- &m{a}.\nd :- not &k{b}.\n")
    solve = [KENFLOW, "solve", ROOT / "data/census/rules.lp", "--facts", "person=people.csv"]
    solve += ["--key", "person=id"]
    run_once([*solve, "--store", "explained"])
    commands = [[KENFLOW, "explain", atom, "--store", "explained"] for atom in ATOMS.values()]
    floor, *explained = side_by_side([[KENFLOW, "solve", "three.lp"], *commands], options.repeats)
    for (status, atom), found in zip(ATOMS.items(), explained, strict=True):
        assert found.output.startswith(f"{atom} is {status.partition(',')[0]}."), found.output
        detail = f"{found.seconds:.2f} s beside {floor.seconds:.2f} s"
        work = f"explain, a million rows, {status} / start-up"
        report(work, found.seconds / floor.seconds, "<=2", detail)

    plain, listing = side_by_side([solve, [*solve, "--decisive-blanks"]], options.repeats)
    keeping = statistics.median(seconds_to_keep_the_input() for _ in range(options.repeats))
    detail = f"{keeping:.2f} s of {plain.seconds:.2f} s; the store keeps it in any case"
    report(
        "storing the table that explain reads / the run", keeping / plain.seconds, "<=0.1", detail
    )
    detail = f"{listing.seconds:.2f} s beside {plain.seconds:.2f} s"
    report(
        "a million rows, with --decisive-blanks / without",
        listing.seconds / plain.seconds,
        "<=2",
        detail,
    )


BENCHMARKS = [explaining]
