"""Stands in for `python` in tests of Prefect, whose import is most of what a short run costs.

`python -m kenflow` and Prefect's `python -m prefect.engine` become forks of one parent that has
imported both. The stand-in lends the fork its streams, passes signals on, and ends as the fork
does; if it is killed, so is the fork. Any other command goes to the real Python.
"""

import contextlib
import json
import os
import re
import signal
import socket
import sys

FORKED = (["-m", "kenflow"], ["-m", "prefect.engine"])


@contextlib.contextmanager
def warm_python():
    """Yields the path of the stand-in."""
    import shlex
    import subprocess
    import tempfile

    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/socket")
        listener.listen()
        python = f"{folder}/python"
        command = shlex.join([sys.executable, "-IS", __file__, "stand-in", folder])
        with open(os.open(python, os.O_WRONLY | os.O_CREAT, 0o700), "w") as script:
            script.write(f'#!/bin/sh\nexec {command} "$@"\n')
        parent = [sys.executable, __file__, "parent", folder, str(listener.fileno())]
        with subprocess.Popen(
            parent,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            cwd=folder,
            start_new_session=True,
        ):
            listener.close()
            yield python


def descendants(python, pid):
    """Returns the processes that one has started, with the forks behind the stand-ins."""
    import psutil

    found = []
    with contextlib.suppress(psutil.NoSuchProcess):
        found = psutil.Process(pid).children()
        with contextlib.suppress(FileNotFoundError), open(f"{python}-{pid}") as note:
            found.append(psutil.Process(int(note.read())))
    return found + [below for child in found for below in descendants(python, child.pid)]


def _stand_in(folder, *arguments):
    if [*arguments[:2]] not in FORKED:
        os.execv(sys.executable, [sys.executable, *arguments])
    parent = socket.socket(socket.AF_UNIX)
    parent.connect(f"{folder}/socket")
    socket.send_fds(parent, [b" "], [0, 1, 2])
    parent.sendall(json.dumps([arguments[1:], dict(os.environ), os.getcwd()]).encode() + b"\n")
    answers = parent.makefile()
    fork = int(answers.readline())
    with open(f"{folder}/python-{os.getpid()}", "w") as note:
        note.write(str(fork))

    def pass_on(number, _frame):
        with contextlib.suppress(ProcessLookupError):
            os.kill(fork, number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, pass_on)
    if (status := int(answers.readline())) < 0:
        with contextlib.suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status)


def _parent(folder, descriptor):
    import gc
    import select

    import warm_start

    from kenflow.flows.scheduling.prefect_environment import prepare_for_import

    sys.path[0] = os.devnull
    gc.disable()
    warm_start.preload()
    for name in [name for name in os.environ if name.startswith("PREFECT_")]:
        del os.environ[name]
    os.environ["PREFECT_HOME"] = folder
    prepare_for_import()
    for module in ("prefect.flow_engine", "prefect.runner", "prefect.deployments.runner"):
        __import__(module)
    gc.enable()
    gc.freeze()
    listener = socket.socket(fileno=int(descriptor))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    # The input closes when the tests end.
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        with listener.accept()[0] as stand_in:
            if not os.fork():
                listener.close()
                _fork_for(stand_in)


def _fork_for(stand_in):
    """Runs one command in a further fork, and tells the stand-in its id and then its status."""
    import threading

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    streams = socket.recv_fds(stand_in, 1, 3)[1]
    with stand_in.makefile() as lines:
        request = json.loads(lines.readline())
    if not (fork := os.fork()):
        stand_in.close()
        _become(streams, *request)

    def kill_with_stand_in():
        stand_in.recv(1)
        os.killpg(fork, signal.SIGKILL)

    for stream in streams:
        os.close(stream)
    threading.Thread(target=kill_with_stand_in, daemon=True).start()
    with contextlib.suppress(OSError):
        stand_in.sendall(b"%d\n" % fork)
    status = os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1])
    # What it has left running stays, for a test to find.
    os.killpg = lambda *_: None
    with contextlib.suppress(OSError):
        stand_in.sendall(b"%d\n" % status)
    os._exit(0)


def _become(streams, arguments, environment, folder):
    import runpy

    import prefect.context

    from kenflow.flows.scheduling.prefect_environment import prepare_for_import
    from kenflow.flows.terminal import Terminal

    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for descriptor, stream in enumerate(streams):
        os.dup2(stream, descriptor)
        os.close(stream)
    sys.executable = f"{sys.argv[2]}/python"
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[0], sys.argv[:] = folder, arguments
    prepare_for_import()
    prefect.context.refresh_global_settings_context()
    told = set()

    def tell_each_step_at_once(terminal, message):
        """A test that waits for a step would otherwise keep both cores busy for seconds."""
        if (step := re.sub(r"[\d,.]+", "", message)) not in told:
            told.add(step)
            terminal.tell(message)

    Terminal.progress = tell_each_step_at_once
    del sys.modules["prefect.engine"]  # or `runpy` warns of it
    runpy.run_module(arguments[0], run_name="__main__", alter_sys=True)
    sys.exit()


if __name__ == "__main__":
    {"stand-in": _stand_in, "parent": _parent}[sys.argv[1]](*sys.argv[2:])
