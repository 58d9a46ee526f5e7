"""Runs a command once for each change that it makes on disk, and stops it just before that one.

    failing_writes.py kill|full FOLDER ARGUMENT...

Try n runs in a copy of FOLDER named FOLDER.n. With `kill` the process gets SIGKILL; with `full`,
no file can be written from then on. Prints each try's exit status.
"""

import errno
import itertools
import os
import shutil
import signal
import sys

import duckdb  # noqa: F401
import pandas  # noqa: F401
import pyarrow.compute
import pyarrow.dataset  # noqa: F401

import kenflow.flows.pipeline.pipeline_file
import kenflow.flows.runner.graph
import kenflow.stages.builtin.solve  # noqa: F401
from kenflow.flows.cli.main import main


def stop_at(point, how):
    counter = itertools.count()

    def hook(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        changes = event in ("os.rename", "os.remove", "os.rmdir")
        if not (writes or changes) or any(part in str(arguments[0]) for part in ("locks/", ".pyc")):
            return
        if how == "kill" and next(counter) == point:
            os.kill(os.getpid(), signal.SIGKILL)
        if how == "full" and writes and next(counter) >= point:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    sys.addaudithook(hook)


if __name__ == "__main__":
    how, folder, *arguments = sys.argv[1:]
    for point in itertools.count():
        shutil.copytree(folder, f"{folder}.{point}")
        # A fork, so that the libraries are imported only once.
        if not (child := os.fork()):
            os.chdir(f"{folder}.{point}")
            os.dup2(2, 1)
            sys.argv[1:] = arguments
            stop_at(point, how)
            main()
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        print(status, flush=True)
        if not status:
            break
