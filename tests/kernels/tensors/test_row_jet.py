import sys

import numpy as np
import pytest

import kenflow
from kenflow import DeviceError, SaeRowJetPath, TensorError, row_jet, row_jet_gauss_newton
from kenflow.kernels.device import host
from kenflow.kernels.tensors import row_jet_launcher, scan
from support.kernel_forms import Foreign
from support.tensor_references import closed_form_jets, differentiated_jets, jet_inputs

WIDTHS = [1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 131]
SHAPES = [(1 + atoms * 5 % 7, atoms, WIDTHS[atoms * 7 % 16]) for atoms in [*range(1, 17), 33, 64]]


def assert_close(found, expected):
    for ours, theirs in zip(found, expected, strict=False):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, rtol=1e-11, atol=1e-12, equal_nan=False)


def assert_same(found, expected):
    for ours, theirs in zip(found[:-1], expected[:-1], strict=True):
        assert ours.tobytes() == theirs.tobytes()


def contracted(value, first, second, residuals):
    gradient = np.einsum("nac,nc->na", first, residuals)
    return (
        value,
        first @ first.swapaxes(1, 2),
        gradient,
        (second @ residuals[:, None, :, None])[..., 0],
    )


def poisoned(*arrays):
    return [np.full(array.shape, np.nan) for array in arrays]


def test_agrees_with_automatic_differentiation(policy, form):
    for seed, shape in enumerate(SHAPES):
        logits, decoded = jet_inputs(seed, *shape)
        inv_tau = [0.3, 1.0, 2.5][seed % 3]
        expected = differentiated_jets(logits, decoded, inv_tau)
        jets = row_jet(logits, decoded, inv_tau, policy, out=poisoned(*expected))
        assert_close(jets, expected)
        assert (jets.second == jets.second.swapaxes(1, 2)).all()
        assert jets.path is (SaeRowJetPath.DEVICE if form == "gpu" else SaeRowJetPath.CPU)


def test_weights_and_the_fused_outputs(policy):
    for seed, (rows, atoms, width) in enumerate(SHAPES):
        logits, decoded = jet_inputs(seed, rows, atoms, width)
        random = np.random.default_rng(seed)
        weights, targets = random.choice([0, 0.25, 3], rows), random.normal(size=(rows, width))
        value, first, second = differentiated_jets(logits, decoded, 0.7)
        root = np.sqrt(weights)[:, None]
        channels = value, root[..., None] * first, root[..., None, None] * second
        arguments = logits, decoded, 0.7, policy, weights
        assert_close(row_jet(*arguments), channels)
        residuals = root * (value - targets)
        expected = contracted(*channels, residuals)
        for given in ({"residuals": residuals}, {"targets": targets}):
            out = poisoned(*expected)
            assert_close(row_jet_gauss_newton(*arguments, out, **given), expected)
        alone = row_jet_gauss_newton(*arguments)
        assert_close(alone, expected[:2])
        assert alone.gradient is alone.curvature is None


def test_extreme_logits_and_atoms_that_are_off(policy):
    logits = np.array([[1e4, -1e4, 0], [1e4, 1e4, -1e4], [-1e4] * 3, [-np.inf, 0.5, -0.25]])
    decoded = jet_inputs(0, 4, 3, 5)[1]
    jets = row_jet(logits, decoded, 3.0, policy)
    assert_close(jets, closed_form_jets(logits, decoded, 3.0))
    assert not jets.first[3, 0].any()
    assert not jets.second[3, 0].any()
    without = row_jet(logits[3:, 1:], decoded[3:, 1:], 3.0, policy)
    assert_close(without, [jets.value[3:], jets.first[3:, 1:], jets.second[3:, 1:, 1:]])


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_bad_value_is_found_behind_an_atom_that_is_off(policy, bad):
    logits, decoded = jet_inputs(0, 4, 3, 5)
    logits[2, 1], decoded[2, 1, 4] = -np.inf, bad
    for function in (row_jet, row_jet_gauss_newton):
        with pytest.raises(TensorError, match=r"`decoded` row 2 holds .*, at \[2, 1, 4\]"):
            function(logits, decoded, device=policy)


@pytest.mark.parametrize(
    ("function", "scale", "inv_tau", "name"),
    [
        (row_jet, 1e300, 1e10, "first"),
        (row_jet, 1e200, 1e100, "second"),
        (row_jet_gauss_newton, 1e200, 1, "gram"),
        (lambda *given: list(kenflow.row_jet_chunks(*given, chunk_rows=2)), 1e300, 1e10, "first"),
    ],
)
def test_an_overflow_is_refused(policy, function, scale, inv_tau, name, monkeypatch):
    monkeypatch.setattr(host, "WORD_OPERATIONS_PER_THREAD", 1)
    logits, decoded = np.tile([0, 1 / inv_tau, 0], (7, 1)), jet_inputs(0, 7, 3, 5)[1]
    function(logits, decoded, inv_tau, policy)
    decoded[5] *= scale
    with pytest.raises(TensorError, match=f"overflow: `{name}` is not finite in row 5"):
        function(logits, decoded, inv_tau, policy)


def test_an_overflow_on_the_way_to_a_gate_of_zero_is_none(policy):
    jets = row_jet([[1e308, -1e308]], [[[1.0], [2.0]]], device=policy)
    assert jets.value.tolist() == [[1.0]]


def test_managed_memory_is_a_gpus(stand_in_cupy):
    logits, decoded = jet_inputs(4, 5, 3, 7)
    managed = Foreign(stand_in_cupy.asarray(decoded))
    managed.__dlpack_device__ = lambda: (13, 0)
    jets = row_jet(logits, managed, device="cuda")
    assert_close([array.get() for array in jets[:3]], closed_form_jets(logits, decoded, 1))


@pytest.mark.filterwarnings("error")
def test_inv_tau_may_be_a_narrow_float():
    inputs = jet_inputs(0, 2, 3, 5)
    assert_same(row_jet(*inputs, np.float32(0.5)), row_jet(*inputs, 0.5))


def test_no_rows(policy):
    assert row_jet(*jet_inputs(0, 0, 3, 5), device=policy).second.shape == (0, 3, 3, 5)


@pytest.mark.parametrize("instruction_set", host.available_instruction_sets())
@pytest.mark.parametrize(("width", "offset"), [(64, 0), (64, 2), (37, 1)])
def test_results_too_large_for_the_cache(instruction_set, width, offset, monkeypatch):
    monkeypatch.setenv("KENFLOW_SIMD", instruction_set)
    logits, decoded = jet_inputs(1, 230, 16, width)
    chunks = [jets for _, jets in kenflow.row_jet_chunks(logits, decoded, chunk_rows=7, threads=1)]
    expected = [np.concatenate(parts) for parts in list(zip(*chunks, strict=True))[:3]]
    rooms = [np.full(array.size + offset + 1, -7.0) for array in expected]
    out = [room[offset:-1].reshape(a.shape) for room, a in zip(rooms, expected, strict=True)]
    assert_same(row_jet(logits, decoded, out=out, threads=3), [*expected, None])
    assert all(room[-1] == -7 and (room[:offset] == -7).all() for room in rooms)


def test_threads_change_nothing(monkeypatch):
    monkeypatch.setattr(host, "WORD_OPERATIONS_PER_THREAD", 1)
    logits, decoded = jet_inputs(2, 101, 5, 19)
    one, five = (
        row_jet_gauss_newton(logits, decoded, targets=decoded[:, 0], threads=n) for n in (1, 5)
    )
    assert_same(five, one)
    one, five = (row_jet(logits, decoded, threads=n) for n in (1, 5))
    assert_same(five, one)


def test_any_layout_and_any_library():
    logits, decoded = jet_inputs(3, 6, 4, 5)
    expected = row_jet(logits, decoded)
    assert_same(row_jet(np.asfortranarray(logits), decoded[::-1].copy()[::-1]), expected)
    assert_same(row_jet(logits.tolist(), Foreign(decoded)), expected)
    out = poisoned(*expected[:3])
    row_jet(logits, decoded, out=[Foreign(array) for array in out])
    assert_same([*out, None], expected)
    again = row_jet(logits + 1, decoded, out=expected)
    assert again.second is expected.second


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_gpu_arrays_come_back_as_gpu_arrays(cupy, device):
    logits, decoded = jet_inputs(4, 5, 3, 70)
    jets = row_jet(Foreign(cupy.asarray(logits)), cupy.asarray(decoded)[:, :, ::2], device=device)
    assert_close([a.get() for a in jets[:3]], closed_form_jets(logits, decoded[:, :, ::2], 1))
    decoded[3, 1, 9] = np.nan
    with pytest.raises(TensorError, match=r"`decoded` row 3 holds NaN, at \[3, 1, 9\]"):
        row_jet(cupy.asarray(logits), cupy.asarray(decoded), device=device)


def test_gpu_arrays_are_used_in_place(cupy):
    jets = row_jet_launcher.Jets("channels", *map(cupy.asarray, jet_inputs(0, 4, 3, 5)), 1)
    gpu, _ = jets.choose_device(kenflow.kernels.device.selection.Devices("cuda"))
    ledger = jets.launch(gpu, jets.allocate(gpu))
    assert (ledger.bytes_to_device, ledger.bytes_to_host) == (0, 0)


def test_host_arrays_pass_through_a_gpu_in_chunks_and_blocks_loop(stand_in_cupy, monkeypatch):
    monkeypatch.setattr(row_jet_launcher, "CHUNK_BYTES", 5 * 8 * 40 * (1 + 3 + 9 + 3))
    monkeypatch.setattr("kenflow.kernels.device.cuda.MOST_WORKERS", 2)
    logits, decoded = jet_inputs(5, 11, 3, 40)
    expected = closed_form_jets(logits, decoded, 1)
    assert_close(row_jet(logits, decoded, device="cuda"), expected)
    assert stand_in_cupy.launches.count("row_jet_channels") == 3
    fused = row_jet_gauss_newton(logits, decoded, device="cuda", residuals=decoded[:, 0])
    assert_close(fused, contracted(*expected, decoded[:, 0]))


def test_auto_takes_a_gpu_from_the_threshold_up(stand_in_cupy):
    logits, decoded = jet_inputs(6, kenflow.DEVICE_ROW_THRESHOLD, 2, 1)
    row_jet(logits[1:], decoded[1:])
    row_jet(logits, decoded, device="cpu")
    assert stand_in_cupy.launches == []
    assert row_jet(logits, decoded).path is SaeRowJetPath.CPU  # the stand-in is no GPU
    assert stand_in_cupy.launches[-1] == "row_jet_channels"
    stand_in_cupy.RawModule = None
    with pytest.raises(DeviceError, match="The GPU failed to compile"):
        row_jet(logits, decoded)


def test_cuda_without_a_gpu_is_an_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    logits, decoded = jet_inputs(6, kenflow.DEVICE_ROW_THRESHOLD, 2, 1)
    assert row_jet(logits, decoded).path is SaeRowJetPath.CPU
    with pytest.raises(DeviceError, match="required, but CuPy is not installed"):
        row_jet(logits[:1], decoded[:1], device="cuda")


def changed(array, at, value):
    array = array.copy()
    array[at] = value
    return array


LOGITS, DECODED = jet_inputs(7, 700, 3, 4)
REFUSALS = [
    ({"logits": changed(LOGITS, (650, 2), np.nan)}, r"`logits` row 650 holds NaN, at \[650, 2\]"),
    ({"logits": changed(LOGITS, (5, 0), np.inf)}, "`logits` row 5 holds inf"),
    ({"logits": changed(LOGITS, 170, -np.inf)}, "`logits` row 170 has every atom off"),
    ({"decoded": changed(DECODED, np.s_[333:, 1], -np.inf)}, "`decoded` row 333 holds -inf"),
    ({"weights": changed(np.ones(700), 9, -1)}, "`weights` row 9 holds -1"),
    ({"weights": np.ones(3)}, r"`weights` has shape \[3\]. It must have \[n=700\]"),
    ({"logits": LOGITS.astype(np.float32)}, "`logits` holds float32, not float64"),
    ({"logits": LOGITS.astype(">f8")}, "`logits` holds >f8"),
    ({"logits": LOGITS[0]}, r"must have \[n, K\]"),
    ({"logits": np.zeros((700, 65))}, "65 atoms"),
    ({"logits": "logits.npy"}, "`logits` is a str"),
    ({"logits": [[1.0], [1.0, 2.0]]}, "`logits` is no regular array"),
    ({"logits": np.ma.array(LOGITS)}, "masked"),
    ({"decoded": DECODED[:, :2]}, r"`decoded` has shape \[700, 2, 4\]"),
    ({"decoded": DECODED[:, :, :0]}, "no columns"),
    *(({"inv_tau": bad}, "`inv_tau` is") for bad in (0, -1.0, np.nan, np.inf, "1", True)),
    *(({"inv_tau": bad}, "`inv_tau` is") for bad in (np.float32(np.inf), 10**400)),
    ({"device": "gpu"}, "`device` is 'gpu'"),
    ({"threads": 0}, "`threads` is 0"),
]


@pytest.mark.parametrize(("change", "message"), REFUSALS)
def test_bad_input_is_refused_before_anything_is_written(change, message, monkeypatch):
    monkeypatch.setattr(scan, "CHUNK_BYTES", 15_000)
    out = poisoned(*row_jet(LOGITS, DECODED)[:3])
    with pytest.raises(TensorError, match=message):
        row_jet(**{"logits": LOGITS, "decoded": DECODED, "out": out} | change)
    assert all(np.isnan(array).all() for array in out)


def test_outputs_that_do_not_fit_are_refused():
    value, first, second, _ = row_jet(LOGITS, DECODED)
    frozen = value.copy()
    frozen.flags.writeable = False
    for out, message in [
        ((value, first), r"the arrays \(value, first, second\)"),
        ((value, DECODED, second), "`out.first` shares memory with `decoded`"),
        ((frozen, first, second), "`out.value` cannot be written"),
        ((value, first, second.swapaxes(1, 2)), "`out.second` cannot be written"),
        ((value, first, second[1:]), "`out.second` has shape"),
    ]:
        with pytest.raises(TensorError, match=message):
            row_jet(LOGITS, DECODED, out=out)
    with pytest.raises(TensorError, match="only one"):
        row_jet_gauss_newton(LOGITS, DECODED, residuals=value, targets=value)


@pytest.mark.parametrize("blocks", [1, 2, 5])
def test_the_first_bad_value_is_found_by_any_grid(cupy, blocks, monkeypatch):
    monkeypatch.setattr("kenflow.kernels.device.cuda.MOST_WORKERS", blocks)
    logits, decoded = jet_inputs(0, 50, 3, 131)
    decoded[41, 2, 7:], decoded[49] = np.inf, np.nan
    with pytest.raises(TensorError, match=r"holds inf, at \[41, 2, 7\]"):
        row_jet(cupy.asarray(logits), cupy.asarray(decoded), device="cuda")
