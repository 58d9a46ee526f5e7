"""The CUDA sources compile with the real NVRTC, which needs no GPU, and fit their launchers."""

import re
import sys

import pytest

from kenflow.kernels.chain.round import ROUND_FIELDS, TASK
from kenflow.kernels.device.cuda import cuda_source
from kenflow.kernels.rows import cuda_batch
from kenflow.kernels.rows.cuda_code import policy_code
from kenflow.kernels.rows.launcher import Tally
from kenflow.kernels.tensors import gdn_buffers
from support.kernel_list import KERNELS, SOURCES
from support.nvrtc import compile_cuda
from support.row_policies import loans, questionnaire

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="NVRTC is published for Linux")

RECORDS = {
    "model_filtering": {"kenflow::Task": TASK.names},
    "row_cells": {
        "kenflow::RowColumn": cuda_batch.Column._fields,
        "kenflow::RowTally": Tally._fields,
    },
    "gdn_recurrence": {
        "kenflow::GdnCall": gdn_buffers.Call._fields,
        "kenflow::GdnCounts": gdn_buffers.Counts._fields,
    },
}


def compiled(stem, architecture, generated=""):
    """CuPy adds the last option to ours."""
    return compile_cuda(
        cuda_source(stem, generated), f"-arch={architecture}", "--ptxas-options=-v", "-ftz=true"
    )


def layout_faults(stem, layouts):
    """What the compiler says against some types being these 64-bit fields, in this order."""
    claims = ["template <class T> __device__ T parameter_of(void (*)(T));"]
    for number, (type_, fields) in enumerate(layouts.items()):
        claims.append(f"using T{number} = {type_};")
        claims.append(f'static_assert(sizeof(T{number}) == {8 * len(fields)}, "size of {type_}");')
        claims += [
            f"static_assert(__INTADDR__(&((T{number}*)0)->{name}) == {8 * at} && "
            f'sizeof(T{number}::{name}) == 8, "place of {name} in {type_}");'
            for at, name in enumerate(fields)
        ]
    # With no kernel to emit, only the compiler's front end has work to do.
    source = cuda_source(stem).replace('extern "C" __global__', "inline __device__")
    source = re.sub(r"__launch_bounds__\(.*?\)", "", source)
    result = compile_cuda("\n".join([source, *claims]), "-arch=compute_90", "-w")
    return result.log if result.failed else ""


def test_every_launcher_has_its_source():
    assert sorted({kernel.source for kernel in KERNELS}) == SOURCES


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("stem", SOURCES)
def test_compiles_to_the_launchers_kernels_without_a_warning(stem, architecture):
    result = compiled(stem, architecture)
    assert not result.failed, result.log
    assert "warning" not in result.log, result.log
    entries = set(re.findall(r"Compiling entry function '(\w+)'", result.log))
    assert entries == {"report_architecture", *(k.name for k in KERNELS if k.source == stem)}


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("stem", SOURCES)
def test_no_register_is_spilled(stem, architecture):
    report = r"properties for (\w+)\n.* (\d+) bytes spill stores"
    spills = re.findall(report, compiled(stem, architecture).log)
    assert {k.name for k in KERNELS if k.source == stem} <= dict(spills).keys()
    assert [(name, size) for name, size in spills if size != "0"] == []


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_the_filter_keeps_no_array_in_local_memory(architecture):
    frames = re.findall(r"(\d+) bytes stack frame", compiled("model_filtering", architecture).log)
    assert set(frames) == {"0"}


@pytest.mark.parametrize("job", [questionnaire, loans])
def test_a_generated_policy_lives_in_registers(job):
    result = compiled("row_policy", "sm_90", policy_code(job(1).program).text)
    assert not result.failed, result.log
    assert "warning" not in result.log, result.log
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill stores)", result.log)) == {"0"}


@pytest.mark.parametrize("stem", SOURCES)
def test_the_launchers_pack_the_structs_that_the_kernels_take(stem):
    layouts = {
        f"decltype(parameter_of({kernel.name}))": kernel.parameters
        for kernel in KERNELS
        if kernel.source == stem
    }
    assert layout_faults(stem, layouts | RECORDS.get(stem, {})) == ""


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        (ROUND_FIELDS[::-1], "place of code"),
        (ROUND_FIELDS[:-1], "size of"),
        ((*ROUND_FIELDS[:-1], "threads"), '"threads"'),
    ],
)
def test_a_launcher_that_differs_is_caught(fields, fault):
    layouts = {"decltype(parameter_of(generate_candidates))": fields}
    assert fault in layout_faults("candidate_generation", layouts)
