"""The host harness catches the mistakes that it is there for."""

import numpy as np
import pytest

from kenflow.kernels.device.cuda import COMPILE_OPTIONS

SOURCE = """
template <bool kWaits>
void reverse(unsigned* out) {
  __shared__ unsigned seen[64];
  seen[threadIdx.x] = threadIdx.x + 1;
  if (kWaits) __syncthreads();
  out[threadIdx.x] = __shfl_xor_sync(~0u, seen[63 - threadIdx.x], 1);
}
extern "C" __global__ void sound(unsigned* out) { reverse<true>(out); }
extern "C" __global__ void racy(unsigned* out) { reverse<false>(out); }
extern "C" __global__ void half_a_barrier(unsigned*) { if (threadIdx.x < 32) __syncthreads(); }
extern "C" __global__ void half_a_shuffle(unsigned*) {
  if (threadIdx.x % 2) __shfl_xor_sync(~0u, 1, 2);
}
extern "C" __global__ void overrun(unsigned* out) { out[threadIdx.x + 1] = 0; }
extern "C" __global__ void tickets(unsigned* out) { out[1 + atomicAdd(out, 1)] += 1; }
extern "C" __global__ void stale_read(unsigned* out) { atomicExch(out, *out + 1); }
extern "C" __global__ void in_order(unsigned* out) {
  while (atomicCAS(out, threadIdx.x, threadIdx.x + 1) != threadIdx.x) __threadfence();
}
"""


def launcher(cupy, name):
    function = cupy.RawModule(code=SOURCE, options=COMPILE_OPTIONS).get_function(name)
    return lambda argument: function((1,), (64,), (argument,))


def test_only_a_kernel_with_its_barrier_is_right(stand_in_cupy):
    out = stand_in_cupy.empty(256, np.uint8).view(np.uint32)
    expected = [64 - (thread ^ 1) for thread in range(64)]
    for name in ("racy", "sound"):
        launcher(stand_in_cupy, name)(out)
        assert (out.tolist() == expected) == (name == "sound")


@pytest.mark.parametrize(
    ("name", "fault"),
    [("half_a_barrier", "barrier"), ("half_a_shuffle", "shuffle"), ("overrun", "outside a buffer")],
)
def test_a_faulty_kernel_is_caught(stand_in_cupy, name, fault):
    with pytest.raises(AssertionError, match=fault):
        launcher(stand_in_cupy, name)(stand_in_cupy.empty(256, np.uint8))


@pytest.mark.parametrize(
    ("name", "expected"), [("tickets", [64] + [1] * 64), ("stale_read", [1]), ("in_order", [64])]
)
def test_threads_interleave_at_atomics(stand_in_cupy, name, expected):
    out = stand_in_cupy.asarray(np.zeros(len(expected), np.uint32))
    launcher(stand_in_cupy, name)(out)
    assert out.tolist() == expected


def test_host_memory_is_caught(stand_in_cupy):
    on_host = np.zeros(2**20, np.uint32)
    with pytest.raises(AssertionError, match="host memory"):
        launcher(stand_in_cupy, "sound")(np.array([on_host.ctypes.data], np.uint64))


def test_a_capture_only_records_launches(stand_in_cupy):
    cupy = stand_in_cupy
    out, launch = cupy.empty(256, np.uint8), launcher(cupy, "sound")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        launch(out)
        for forbidden in (out.get, cupy.cuda.Event().synchronize, lambda: cupy.empty(1, np.uint8)):
            with pytest.raises(AssertionError, match="during a capture"):
                forbidden()
        graph = stream.end_capture()
    assert cupy.launches == []
    graph.launch()
    assert cupy.launches == ["sound"]
