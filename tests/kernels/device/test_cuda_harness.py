"""The host harness catches the mistakes that it is there for."""

import numpy as np
import pytest

from kenflow.kernels.device.cuda import COMPILE_OPTIONS
from support.stand_in_cupy import StandInCupy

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
extern "C" __global__ void two_shuffles(unsigned*) {
  if (threadIdx.x % 2) __shfl_sync(~0u, 1, 2);
  else __shfl_sync(~0u, 1, 3);
}
extern "C" __global__ void primitives(unsigned* out) {
  const unsigned own = threadIdx.x;
  out[own] = __shfl_sync(~0u, own, 35), out[64 + own] = __shfl_up_sync(~0u, own, 2);
  out[128 + own] = __shfl_down_sync(~0u, own, 2), out[192 + own] = __ballot_sync(~0u, own % 31 < 1);
  out[256 + own] = __any_sync(~0u, own == 40) + 2 * __all_sync(~0u, own < 40);
}
extern "C" __global__ void arrivals(unsigned* out) {
  out[1 + atomicAdd(out, 1)] = blockIdx.x * blockDim.x + threadIdx.x;
}
template <unsigned kOneIn>
void loop(volatile unsigned* out) {
  for (unsigned turn = 0; threadIdx.x % kOneIn == 0 && turn < 999; ++turn) out[threadIdx.x] = turn;
}
extern "C" __global__ void busy(unsigned* out) { loop<1>(out); }
extern "C" __global__ void one_in_sixteen(unsigned* out) { loop<16>(out); }
extern "C" __global__ void two_ways(unsigned* out) {
  threadIdx.x % 2 ? loop<1>(out) : loop<2>(out);
}
extern "C" __global__ void overrun(unsigned* out) { out[threadIdx.x + 1] = 0; }
extern "C" __global__ void tickets(unsigned* out) { out[1 + atomicAdd(out, 1)] += 1; }
extern "C" __global__ void stale_read(unsigned* out) { atomicExch(out, *out + 1); }
extern "C" __global__ void in_order(unsigned* out) {
  while (atomicCAS(out, threadIdx.x, threadIdx.x + 1) != threadIdx.x) __threadfence();
}
"""


def launcher(cupy, name, blocks=1):
    function = cupy.RawModule(code=SOURCE, options=COMPILE_OPTIONS).get_function(name)
    return lambda argument: function((blocks,), (64,), (argument,))


def test_only_a_kernel_with_its_barrier_is_right(stand_in_cupy):
    out = stand_in_cupy.empty(256, np.uint8).view(np.uint32)
    expected = [64 - (thread ^ 1) for thread in range(64)]
    for name in ("racy", "sound"):
        launcher(stand_in_cupy, name)(out)
        assert (out.tolist() == expected) == (name == "sound")


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("half_a_barrier", "barrier"),
        ("half_a_shuffle", "shuffle"),
        ("two_shuffles", "shuffle"),
        ("overrun", "outside a buffer"),
    ],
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


def test_the_warp_primitives(stand_in_cupy):
    out = stand_in_cupy.asarray(np.zeros((5, 64), np.uint32))
    launcher(stand_in_cupy, "primitives")(out)
    assert out.tolist() == [
        [3] * 32 + [35] * 32,
        [own - 2 * (own % 32 >= 2) for own in range(64)],
        [own + 2 * (own % 32 < 30) for own in range(64)],
        [1 + 2**31] * 32 + [2**30] * 32,
        [2] * 32 + [1] * 32,
    ]


@pytest.mark.slow
def test_blocks_and_threads_run_in_shuffled_orders_that_repeat_with_the_seed():
    def arrivals(cupy):
        out = cupy.asarray(np.zeros(1 + 5 * 64, np.uint32))
        launcher(cupy, "arrivals", blocks=5)(out)
        return out.tolist()[1:]

    first, second = ([arrivals(cupy) for _ in range(12)] for cupy in (StandInCupy(), StandInCupy()))
    assert first == second
    assert all(sorted(order) == list(range(5 * 64)) for order in first)
    for unit in (lambda at: at // 64, lambda at: at // 32 % 2, lambda at: at % 32):
        assert len({unit(order[0]) for order in first}) > 1


@pytest.mark.parametrize(
    ("name", "share"), [("busy", 1), ("one_in_sixteen", 1 / 16), ("two_ways", 1 / 2)]
)
def test_the_share_of_lanes_that_work(stand_in_cupy, name, share):
    stand_in_cupy.measuring = True
    launcher(stand_in_cupy, name)(stand_in_cupy.empty(256, np.uint8))
    assert stand_in_cupy.work[name].lane_share == pytest.approx(share, abs=0.01)


def test_an_array_on_the_device_takes_only_what_cupy_takes(stand_in_cupy):
    array = stand_in_cupy.asarray(np.array([3, 1, 2]))
    assert (np.sort(array) + 1)[array > 1].tolist() == [2, 4]
    assert (stand_in_cupy.bytes_up, stand_in_cupy.bytes_down) == (24, 8 + 16)
    for wrong in (lambda: array + np.arange(3), lambda: np.concatenate([[0], array])):
        with pytest.raises(AssertionError, match="on the host"):
            wrong()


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
