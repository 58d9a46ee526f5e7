"""The driver reports its progress, can be stopped, and keeps large results off the heap."""

import pickle
import threading
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from kenflow.flows.report.answer_text import engine_lines
from kenflow.stages.base.context import StageContext
from kenflow.stages.engine.solve import Interrupted, TimeLimitError
from kenflow.stages.engine.solving.views import Deadline
from kenflow.stages.tables.spool import Spool
from kenflow.stages.tables.stored import StoredTable
from tests.support.both_engines import by_both, solved
from tests.support.loading import load

RULES = "p(I) :- n(I,N), N > 2. q(I,1.0/N) :- n(I,N)."


@pytest.fixture
def tables():
    rows = (f"{key},{'' if key % 7 == 6 else key % 5}" for key in range(20))
    return {"t": load("\n".join(["id,n", *rows]), key="id").table}


@pytest.fixture
def scratch(monkeypatch):
    (folder := Path("scratch").absolute()).mkdir()
    monkeypatch.setattr(StageContext, "scratch", property(lambda _context: folder))
    return folder


def when_rows_are_done(monkeypatch, act):
    monkeypatch.setattr(StageContext, "rows_done", lambda _context, *told: act(*told))


@pytest.mark.parametrize("threads", [1, 3])
def test_progress_counts_every_row_on_the_stages_thread(threads, tables, small_parts, monkeypatch):
    told = []
    when_rows_are_done(monkeypatch, lambda *own: told.append((threading.get_ident(), *own)))
    found = by_both(RULES, tables, threads=threads)
    decided = [(done, total) for _, done, total, verb in told if verb == "decided"]
    assert decided == sorted(decided)
    assert len(decided) > 5
    assert (decided[0], decided[-1]) == ((0, 20), (20, 20))
    assert {own[0] for own in told} == {threading.get_ident()}
    assert len(found.warnings) == 1
    line, where, *_ = engine_lines(found.trace)
    assert line.startswith("Rows: 20 of t; 19 decided by the kernels in ")
    assert line.endswith(", and 1 by the general engine.")
    assert where.startswith("  on cpu")


@pytest.mark.parametrize("stop", [Interrupted, TimeLimitError])
def test_a_stop_leaves_no_draft_and_no_thread(stop, tables, spooling, scratch, monkeypatch):
    def midway(done, *_):
        if done > 12:
            assert list(scratch.iterdir())
            if stop is Interrupted:
                raise KeyboardInterrupt
            monkeypatch.setattr(Deadline, "at", property(lambda _deadline: 0.0), raising=False)

    when_rows_are_done(monkeypatch, midway)
    before = threading.active_count()
    with pytest.raises(stop) as stopped:
        solved("p(I) :- t(I).", tables, threads=2, time_limit=1000)
    assert stopped.value.so_far is None
    assert not list(scratch.iterdir())
    assert threading.active_count() == before


def test_parts_and_their_results_can_travel(tables, small_parts, monkeypatch):
    def spread(context, work, task, parts, _check):
        task = pickle.loads(pickle.dumps(task))
        for part in parts:
            yield pickle.loads(pickle.dumps(work(task, pickle.loads(pickle.dumps(part)), context)))

    monkeypatch.setattr(StageContext, "spread_parts", spread)
    by_both(RULES + "s(I) :- t(I), &k{p(I)}. c(N) :- N = #count{I : s(I)}.", tables)


def test_a_result_in_order_is_written_once(tables, spooling, monkeypatch):
    finished, finish = [], Spool.finish
    monkeypatch.setattr(Spool, "finish", lambda *own: finished.append(finish(*own)) or finished[-1])
    found = solved("p(I,N) :- n(I,N).", tables, outputs={"p": {"columns": ["id", "n"]}})
    assert finished == [found.returned["p"]]
    assert isinstance(finished[0], StoredTable)


def test_the_first_names_need_few_rows_and_no_path(tables, spooling, monkeypatch):
    found = solved("p(I) :- t(I).", tables)
    found.returned["p"].path.unlink()
    read, read_group = [], pq.ParquetFile.read_row_group
    monkeypatch.setattr(
        pq.ParquetFile,
        "read_row_group",
        lambda file, group, *more, **named: read.append(group) or read_group(file, group, *more),
    )
    assert found.answer.results["p"].first_names(1, True, 3) == (20, ["p(0)", "p(1)", "p(2)"])
    assert found.answer.results["p"].first_names(1, False, 3) == (0, [])
    assert set(read) == {0}
