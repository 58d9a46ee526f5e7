"""Shows what a command leaves behind if it is stopped just before any one of its changes on disk.

    python -m support.failing_writes kill|full FOLDER ARGUMENT...

The command runs in a copy of FOLDER, and what is left after a stop at change n goes to FOLDER.n.

With `full`, the command runs once for each n, and can write no file from then on. With `kill` it
runs only once, and is frozen before each change while its folder is copied. A frozen process has
flushed nothing and holds no lock on the copy, so that is just what `kill -9` would leave.

Prints how the command stopped each time, as an exit status or as minus a signal, and at last a 0.
"""

import errno
import gc
import itertools
import os
import shutil
import signal
import sys

from kenflow.flows.cli.main import main

from .warm_start import preload


def stop_at(point, how):
    counter = itertools.count()

    def hook(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        changes = event in ("os.rename", "os.remove", "os.rmdir")
        if not (writes or changes) or any(part in str(arguments[0]) for part in ("locks/", ".pyc")):
            return
        if how == "kill":
            signal.raise_signal(signal.SIGSTOP)
        if how == "full" and writes and next(counter) >= point:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    sys.addaudithook(hook)


def start(folder, arguments, how, point=None):
    """Returns the id of the command's process. It is a fork, which has nothing to import."""
    if not (child := os.fork()):
        os.chdir(folder)
        os.dup2(2, 1)
        sys.argv[1:] = arguments
        stop_at(point, how)
        main()
    return child


def freeze_at_each_change(folder, arguments):
    running = shutil.copytree(folder, f"{folder}.running")
    child = start(running, arguments, "kill")
    for point in itertools.count():
        status = os.waitpid(child, os.WUNTRACED)[1]
        if not os.WIFSTOPPED(status):
            yield os.waitstatus_to_exitcode(status)
            return
        try:
            shutil.copytree(running, f"{folder}.{point}")
        finally:
            os.kill(child, signal.SIGCONT)
        yield -os.WSTOPSIG(status)


def fill_the_disk_at_each_write(folder, arguments):
    for point in itertools.count():
        child = start(shutil.copytree(folder, f"{folder}.{point}"), arguments, "full", point)
        yield (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        if not status:
            return


if __name__ == "__main__":
    how, folder, *arguments = sys.argv[1:]
    preload()
    gc.freeze()
    stops = freeze_at_each_change if how == "kill" else fill_the_disk_at_each_write
    for status in stops(folder, arguments):
        print(status, flush=True)
