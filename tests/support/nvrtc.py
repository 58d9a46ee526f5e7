"""The real CUDA compiler, which needs no GPU."""

import ctypes
import functools
import re
from importlib.metadata import files
from typing import NamedTuple

from kenflow.kernels.device.cuda import COMPILE_OPTIONS

from .quick import too_slow_for_a_quick_run


class Compiled(NamedTuple):
    failed: bool
    log: str


@functools.cache
def _library():
    libraries = {path.name: path.locate() for path in files("nvidia-cuda-nvrtc")}

    def load(pattern):
        name = next(name for name in libraries if re.match(pattern, name))
        return ctypes.CDLL(libraries[name], ctypes.RTLD_GLOBAL)

    load(r"libnvrtc-builtins\.so")
    return load(r"libnvrtc\.so")


@functools.cache
def compile_cuda(source, *more_options):
    too_slow_for_a_quick_run()
    nvrtc, program = _library(), ctypes.c_void_p()
    assert (
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), None, 0, None, None) == 0
    )
    options = [option.encode() for option in (*COMPILE_OPTIONS, *more_options)]
    status = nvrtc.nvrtcCompileProgram(
        program, len(options), (ctypes.c_char_p * len(options))(*options)
    )
    size = ctypes.c_size_t()
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    return Compiled(status != 0, log.value.decode())
