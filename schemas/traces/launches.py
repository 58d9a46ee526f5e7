"""Defines the columns that the trace of every kernel has."""

from typing import ClassVar, Literal

from .candidates import KernelTiming
from .record import U32, U64, Record

KernelPath = Literal["device", "cpu"]


class LaunchRow(Record):
    """What the device layer saw during one step of a round."""

    work_column: ClassVar[str]
    """The field, or a sum of fields, that counts the work done, for throughput."""

    path: KernelPath
    instruction_set: str
    threads: U32
    kernel_launches: U32
    host_write_ops: U32
    bytes_to_device: U64
    bytes_to_host: U64
    kernel_timing: KernelTiming | None = None
