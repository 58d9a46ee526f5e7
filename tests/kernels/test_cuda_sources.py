"""The CUDA sources compile with the real NVRTC, which needs no GPU, and fit their launchers."""

import ctypes
import functools
import re
import sys
from importlib.metadata import files

import pytest

from kenflow.kernels import gdn_buffers
from kenflow.kernels.candidate_generation import GENERATE
from kenflow.kernels.cuda import COMPILE_OPTIONS, cuda_source
from kenflow.kernels.model_filtering import FILTER, TALLY
from kenflow.kernels.round import TASK
from kenflow.kernels.row_jet_launcher import CHANNELS, GAUSS_NEWTON
from kenflow.kernels.scan import SCAN
from kenflow.kernels.world_view_validation import VALIDATE
from support.outside import ROOT

KERNELS = [GENERATE, FILTER, TALLY, VALIDATE, SCAN, CHANNELS, GAUSS_NEWTON, *gdn_buffers.KERNELS]
SOURCES = sorted(path.stem for path in (ROOT / "kernels").glob("*.cu"))


@functools.cache
def nvrtc():
    libraries = {path.name: path.locate() for path in files("nvidia-cuda-nvrtc")}

    def load(pattern):
        name = next(name for name in libraries if re.match(pattern, name))
        return ctypes.CDLL(libraries[name], ctypes.RTLD_GLOBAL)

    load(r"libnvrtc-builtins\.so")
    return load(r"libnvrtc\.so")


def compile_cubin(source, architecture):
    program = ctypes.c_void_p()
    assert (
        nvrtc().nvrtcCreateProgram(ctypes.byref(program), source.encode(), None, 0, None, None) == 0
    )
    options = [option.encode() for option in (*COMPILE_OPTIONS, f"-arch={architecture}")]
    failed = nvrtc().nvrtcCompileProgram(
        program, len(options), (ctypes.c_char_p * len(options))(*options)
    )

    def read(what):
        size = ctypes.c_size_t()
        getattr(nvrtc(), f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        content = ctypes.create_string_buffer(size.value)
        getattr(nvrtc(), f"nvrtcGet{what}")(program, content)
        return content.raw

    assert (failed, read("ProgramLog").strip(b"\0").decode()) == (0, "")
    return read("CUBIN")


@pytest.mark.skipif(sys.platform != "linux", reason="NVRTC is not published for this system")
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("stem", SOURCES)
def test_compiles_without_a_warning(stem, architecture):
    cubin = compile_cubin(cuda_source(stem), architecture)
    names = [kernel.name for kernel in KERNELS if kernel.source == stem]
    assert names
    for name in [*names, "report_architecture"]:
        assert f".text.{name}\0".encode() in cubin


def fields_of(struct, source):
    body = re.search(rf"struct {struct} {{(.*?)(KENFLOW_INLINE|}};)", source, re.DOTALL)[1]
    return tuple(re.findall(r"^  (?:u64|double|[\w ]+\*) (\w+);", body, re.MULTILINE))


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_the_launcher_packs_the_struct_that_the_kernel_takes(kernel):
    source = cuda_source(kernel.source)
    struct = re.search(rf"\b{kernel.name}\(\s*const kenflow::(\w+) ", source)[1]
    assert fields_of(struct, source) == kernel.parameters


@pytest.mark.parametrize(
    ("stem", "struct", "fields"),
    [
        (FILTER.source, "Task", TASK.names),
        ("gdn_recurrence", "GdnCall", gdn_buffers.Call._fields),
        ("gdn_recurrence", "GdnCounts", gdn_buffers.Counts._fields),
    ],
)
def test_records_in_device_memory_are_mirrored(stem, struct, fields):
    assert fields_of(struct, cuda_source(stem)) == fields
