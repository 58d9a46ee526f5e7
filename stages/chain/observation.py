"""Turns what the device layer counted into the fields of a trace row."""

from typing import Any

from ...kernels.device.ledger import Ledger
from ...schemas.traces.candidates import KernelTiming

ASSUMPTIONS = "candidate assumptions"
WORLDS = "world views"
MEMBERSHIP = "model membership"
VERDICTS = "rejection reasons"
WORKSPACE = (ASSUMPTIONS, WORLDS, MEMBERSHIP, VERDICTS)


def host_writes(ledger: Ledger) -> int:
    return sum(ledger.writes[name] for name in WORKSPACE)


def launch_fields(ledger: Ledger) -> dict[str, Any]:
    """The fields of a LaunchRow."""
    launches = ledger.launches
    return {
        "path": "device" if all(launch.path == "device" for launch in launches) else "cpu",
        "instruction_set": launches[0].instruction_set,
        "threads": max(launch.threads for launch in launches),
        "kernel_launches": len(launches),
        "host_write_ops": host_writes(ledger),
        "bytes_to_device": ledger.bytes_to_device,
        "bytes_to_host": ledger.bytes_to_host,
        "kernel_timing": KernelTiming(
            nanoseconds=sum(launch.nanoseconds for launch in launches), clock=launches[0].clock
        ),
    }
