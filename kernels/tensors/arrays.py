"""Takes a caller's arrays where they lie, and refuses those that do not fit."""

import contextlib
import ctypes
import importlib
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..device.cuda import open_cupy
from ..device.device import Array, address_of, is_dense, on_gpu
from ..device.selection import Devices

FLOAT64 = ("float64",)
# NumPy has no BF16 of its own, so its bits in a uint16 will do too.
BF16 = ("bfloat16", "uint16")

_DLPACK_HOSTS = (1, 3)  # plain and pinned memory
_DLPACK_CUDA, _DLPACK_MANAGED = 2, 13
_DLPACK_UINT, _DLPACK_BFLOAT = 1, 4
_DLPACK_TYPE_OFFSET = 20
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class TensorError(ValueError):
    """A tensor function's argument is wrong and no buffer has changed, or a result overflows."""

    def __init__(self, message: str, argument: str | None = None) -> None:
        super().__init__(message)
        self.argument = argument


def refusal(argument: str, complaint: str) -> TensorError:
    return TensorError(f"`{argument}` {complaint}", argument)


def bfloat16() -> np.dtype[Any]:
    return np.dtype(importlib.import_module("ml_dtypes").bfloat16)


def devices_for(policy: Any, threads: Any) -> Devices:
    if not isinstance(policy, str) or policy not in ("auto", "cuda", "cpu"):
        raise refusal("device", f"is {policy!r}. Use `auto`, `cuda` or `cpu`.")
    return Devices(policy, None if threads is None else whole_number("threads", threads, 1, 4096))


def whole_number(name: str, value: Any, least: int, most: int | None = None) -> int:
    try:
        number = None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        number = None
    if number is None or number < least or (most is not None and number > most):
        bounds = f"from {least}" + (" up" if most is None else f" to {most}")
        raise refusal(
            name, f"is {value if number is None else number!r}. Give a whole number {bounds}."
        )
    return number


class _Bf16AsBits:
    """Relabels a DLPack export, since NumPy imports no BF16."""

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor
        self.__dlpack_device__ = tensor.__dlpack_device__
        self.was_bf16 = False

    def __dlpack__(self, *, stream: Any = None, **_versioned: Any) -> Any:
        capsule = self._tensor.__dlpack__(stream=stream)
        address = _capsule_pointer(capsule, b"dltensor") + _DLPACK_TYPE_OFFSET
        code = ctypes.c_uint8.from_address(address)
        if code.value == _DLPACK_BFLOAT:
            code.value, self.was_bf16 = _DLPACK_UINT, True
        return capsule


class _HostMemory:
    """Shows NumPy an imported array as writable: the first DLPack had no way to say so."""

    def __init__(self, array: Array) -> None:
        self._array = array
        self.__array_interface__ = array.__array_interface__ | {"data": (address_of(array), False)}


@contextlib.contextmanager
def _refusing_failure(name: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, BufferError, RuntimeError, TypeError, ValueError) as error:
        raise refusal(name, f"cannot be taken through DLPack: {error}") from None


def _import(name: str, tensor: Any, takes_bf16: bool) -> Array:
    with _refusing_failure(name):
        kind, number = tensor.__dlpack_device__()
    if kind in _DLPACK_HOSTS:
        library = np
    elif kind in (_DLPACK_CUDA, _DLPACK_MANAGED):
        library = open_cupy()
        # Any GPU can reach managed memory.
        if kind == _DLPACK_CUDA and number != (current := library.cuda.runtime.getDevice()):
            raise refusal(
                name, f"lies on GPU {number}, and GPU {current} is current. Move it, or switch."
            )
        if isinstance(tensor, library.ndarray):
            return tensor
    else:
        raise refusal(name, "lies neither on the host nor on a CUDA GPU. Copy it to one of them.")
    source = _Bf16AsBits(tensor) if takes_bf16 and "bfloat16" in _type_label(tensor) else tensor
    with _refusing_failure(name):
        array = library.from_dlpack(source)
    if source is tensor or not source.was_bf16:
        return array
    return (array if on_gpu(array) else np.asarray(_HostMemory(array))).view(bfloat16())


def _type_label(tensor: Any) -> str:
    """Where a tensor does not say, it may be BF16."""
    return str(getattr(tensor, "dtype", "bfloat16"))


def _as_array(name: str, value: Any, types: Sequence[str]) -> Array:
    if isinstance(value, np.ma.MaskedArray):
        raise refusal(name, "is a masked array. Fill in or drop what is masked.")
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if hasattr(value, "__dlpack__"):
        return _import(name, value, "bfloat16" in types)
    if isinstance(value, list | tuple) and types[0] != "bfloat16":
        try:
            return np.array(value).astype(types[0], casting="same_kind")
        except (TypeError, ValueError):
            raise refusal(name, "is no regular array of numbers. Give one.") from None
    raise refusal(name, f"is a {type(value).__name__}. Give a NumPy, CuPy or DLPack array.")


def take(name: str, value: Any, types: Sequence[str], axes: Mapping[str, int | None]) -> Array:
    """`value` as a NumPy or CuPy array, without a copy. An axis of size None may have any."""
    array = _as_array(name, value, types)
    if _type_name(array.dtype) not in types:
        raise refusal(name, f"holds {array.dtype}, not {types[0]}. Convert it first.")
    if array.ndim != len(axes) or any(
        size not in (None, found) for size, found in zip(axes.values(), array.shape, strict=True)
    ):
        wanted = ", ".join(
            axis if size is None else f"{axis}={size}" for axis, size in axes.items()
        )
        raise refusal(name, f"has shape {list(array.shape)}. It must have [{wanted}].")
    return array


def _type_name(dtype: np.dtype[Any]) -> str:
    return dtype.type.__name__ if dtype.isnative else ""


def take_output(
    name: str,
    value: Any,
    types: Sequence[str],
    axes: Mapping[str, int | None],
    others: Mapping[str, Array],
) -> Array:
    """An array for a kernel to write, apart from all `others`."""
    if isinstance(value, list | tuple):
        raise refusal(name, f"is a {type(value).__name__}. Give an array to write into.")
    array = take(name, value, types, axes)
    if not is_dense(array) or not (on_gpu(array) or array.flags.writeable):
        raise refusal(name, "cannot be written in place. Give a writable, C-contiguous array.")
    start, end = _extent(array)
    for other_name, other in others.items():
        other_start, other_end = _extent(other)
        if on_gpu(other) == on_gpu(array) and max(start, other_start) < min(end, other_end):
            raise refusal(name, f"shares memory with `{other_name}`. Give it its own.")
    return array


def _extent(array: Array) -> tuple[int, int]:
    if array.size == 0:
        return 0, 0
    reaches = [(size - 1) * step for size, step in zip(array.shape, array.strides, strict=True)]
    start = address_of(array) + sum(reach for reach in reaches if reach < 0)
    return start, start + sum(map(abs, reaches)) + array.dtype.itemsize


def to_host(array: Array) -> Array:
    return array.get() if on_gpu(array) else array


def to_float(array: Array, dtype: type[np.floating] = np.float32) -> Array:
    """A copy on the host."""
    values = to_host(array)
    if _type_name(values.dtype) in BF16:
        values = (values.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return values.astype(dtype)
