"""The real CUDA compiler, which needs no GPU."""

import ctypes
import functools
import re
from importlib.metadata import files
from typing import NamedTuple

from kenflow.kernels.cuda import COMPILE_OPTIONS


class Compiled(NamedTuple):
    failed: bool
    log: str
    cubin: bytes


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
    nvrtc, program = _library(), ctypes.c_void_p()
    assert (
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), None, 0, None, None) == 0
    )
    options = [option.encode() for option in (*COMPILE_OPTIONS, *more_options)]
    status = nvrtc.nvrtcCompileProgram(
        program, len(options), (ctypes.c_char_p * len(options))(*options)
    )

    def read(what):
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        content = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, content)
        return content.raw

    return Compiled(status != 0, read("ProgramLog").strip(b"\0").decode(), read("CUBIN"))
