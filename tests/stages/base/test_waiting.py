import contextvars

from kenflow.stages.base.waiting import interruptibly


def test_work_keeps_its_callers_context_in_which_prefect_finds_the_runs_log():
    log = contextvars.ContextVar("log")
    log.set("this run's")
    assert interruptibly(log.get) == "this run's"
