"""The stand-in's arrays, with those of CuPy's own primitives that kenflow uses.

NumPy hands a call such as `np.sort(array)` to CuPy if the array is CuPy's. Here NumPy does the work
itself, but only for the calls listed below, and never on a mixture of host and device arrays.
"""

import ctypes
import functools
from types import SimpleNamespace

import numpy as np

FUNCTIONS = {
    "arange": lambda stop, /: None,
    "argsort": lambda array, /: None,
    "concatenate": lambda arrays, /: None,
    "count_nonzero": lambda array, /: None,
    "cumsum": lambda array, /, *, out=None: None,
    "diff": lambda array, /: None,
    "flatnonzero": lambda array, /: None,
    "full_like": lambda array, value, kind=None, /, *, shape=None: None,
    "interp": lambda places, known, values, /: None,
    "searchsorted": lambda array, wanted, side="left", /: None,
    "sort": lambda array, /: None,
    "unique": lambda array, /, *, return_inverse: None,
    "where": lambda test, first, second, /: None,
    "zeros": lambda size, kind, /: None,
}
"""The form in which each may be called. test_real_cupy.py binds it to the real signature."""
UFUNCS = (
    *("add", "subtract", "multiply", "floor_divide", "power", "minimum", "left_shift"),
    *("right_shift", "bitwise_and", "bitwise_or", "bitwise_xor", "invert", "equal", "not_equal"),
    *("less", "less_equal", "greater", "greater_equal"),
)
# The size of these results is only known on the device, so CuPy reads it from there.
_READS_A_SIZE = ("flatnonzero", "unique")


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    """Starts as garbage, as device memory does, and cannot be read without a copy."""

    def __init__(self, cupy, memory):
        self._cupy, self._memory = cupy, memory
        self.data = SimpleNamespace(
            ptr=memory.ctypes.data,
            memset_async=functools.partial(_fill, cupy, memory),
            copy_from_device_async=functools.partial(_copy, cupy, memory),
            copy_from_host_async=functools.partial(_upload, cupy, memory),
        )
        self.flags = SimpleNamespace(c_contiguous=memory.flags.c_contiguous)
        for name in ("shape", "strides", "dtype", "size", "ndim", "nbytes", "itemsize"):
            setattr(self, name, getattr(memory, name))

    def __len__(self):
        return len(self._memory)

    def __getitem__(self, index):
        if isinstance(index, int):
            return DeviceArray(self._cupy, self._memory[index, ...])
        if not isinstance(index, DeviceArray | np.ndarray):
            return DeviceArray(self._cupy, self._memory[index])
        self._cupy.bytes_down += 8 * (index.dtype == np.bool_)
        return self._computed("take", np.ndarray.__getitem__, self, index)

    def __setitem__(self, index, values):
        self._computed("put", np.ndarray.__setitem__, self, index, values)

    def __array_function__(self, function, _types, arguments, options):
        name = function.__name__
        FUNCTIONS[name](*arguments, **options)
        self._cupy.bytes_down += 8 * (name in _READS_A_SIZE)
        return self._computed(name, function, *arguments, **options)

    def __array_ufunc__(self, ufunc, method, *arguments, **options):
        assert method == "__call__", "CuPy has few of a ufunc's methods"
        assert ufunc.__name__ in UFUNCS, ufunc
        return self._computed(ufunc.__name__, ufunc, *arguments, **options)

    def _computed(self, name, function, *arguments, **options):
        self._cupy.forbid_in_capture(name)
        self._cupy.calls.append(name)
        result = function(*_memories(arguments), **{k: _memories(v) for k, v in options.items()})
        if (out := options.get("out")) is not None:
            return out[0] if isinstance(out, tuple) else out
        if isinstance(result, tuple):
            return tuple(map(self._cupy.computed, result))
        return None if result is None else self._cupy.computed(np.asarray(result))

    def astype(self, kind, /, *, copy=True):
        is_same = not copy and self.dtype == kind
        return self if is_same else self._computed("astype", np.ndarray.astype, self, kind)

    def sort(self, /):
        assert self.flags.c_contiguous, "CuPy sorts only a dense array in place"
        self._computed("sort", np.ndarray.sort, self)

    def min(self, /):
        return self._computed("min", np.min, self)

    def max(self, /):
        return self._computed("max", np.max, self)

    def any(self, /):
        return self._computed("any", np.any, self)

    def all(self, /):
        return self._computed("all", np.all, self)

    def mean(self, /):
        return self._computed("mean", np.mean, self)

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __bool__(self):
        return bool(self.get())

    def reshape(self, shape, /):
        assert self.flags.c_contiguous, "CuPy would make a copy"
        return DeviceArray(self._cupy, self._memory.reshape(shape))

    def view(self, dtype, /):
        return DeviceArray(self._cupy, self._memory.view(dtype))

    def copy(self, /, *, order="C"):
        assert order == "C"
        return self._cupy.computed(self._memory)

    def set(self, values, /):
        self._cupy.forbid_in_capture("a copy from the host")
        self._cupy.calls.append("blocking upload")
        assert isinstance(values, np.ndarray)
        assert self.flags.c_contiguous
        assert (values.shape, values.dtype) == (self.shape, self.dtype)
        self._cupy.bytes_up += self.nbytes
        self._memory[...] = values

    def get(self, *, out=None):
        self._cupy.forbid_in_capture("a copy to the host")
        self._cupy.calls.append("download")
        self._cupy.bytes_down += self.nbytes
        if out is None:
            return self._memory.copy()
        assert (out.shape, out.dtype) == (self.shape, self.dtype)
        out[...] = self._memory
        return out

    def tolist(self):
        return self.get().tolist()

    def __array__(self, *_arguments, **_options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __dlpack__(self, **options):
        return self._memory.__dlpack__(**options)

    def __dlpack_device__(self):
        return 2, 0


def _memories(value):
    if isinstance(value, list | tuple):
        assert not any(isinstance(item, list) for item in value if isinstance(value, list)), (
            "a list lies on the host"
        )
        return type(value)(map(_memories, value))
    assert not isinstance(value, np.ndarray), "this operand lies on the host"
    return value._memory if isinstance(value, DeviceArray) else value


def _copy(cupy, memory, source, size, /):
    cupy.forbid_in_capture("a copy")
    assert size <= memory.nbytes
    ctypes.memmove(memory.ctypes.data, source.ptr, size)


def _upload(cupy, memory, address, size, stream, /):
    cupy.forbid_in_capture("an upload")
    assert size <= memory.nbytes
    assert cupy.is_pinned(address, size), "an upload from pageable memory overlaps nothing"
    assert stream._non_blocking, "an upload on a blocking stream overlaps nothing"
    cupy.calls.append("upload")
    cupy.bytes_up += size
    stream._queued.append(lambda: ctypes.memmove(memory.ctypes.data, address, size))


def _fill(cupy, memory, value, size, /):
    cupy.forbid_in_capture("zeroing")
    cupy.calls.append("zero")
    assert size <= memory.nbytes
    ctypes.memset(memory.ctypes.data, value, size)
