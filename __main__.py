"""Starts the command. It imports nothing large until it is ready for Ctrl-C."""

import os
import signal
from typing import NoReturn


def _stop(*_signal: object) -> NoReturn:
    # An exception could be swallowed by the library that is loading, or come out as another.
    os.write(2, b"Interrupted.\n")
    os._exit(4)


def main() -> NoReturn:
    stops = [
        stop for stop in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(stop) != signal.SIG_IGN
    ]
    before = {stop: signal.signal(stop, _stop) for stop in stops}
    from .flows.cli.start_up import hurry

    hurry()
    from .flows.cli.main import main as run_command

    for stop, handler in before.items():
        signal.signal(stop, handler)
    run_command()


if __name__ == "__main__":
    main()
