import os
import pickle
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file, save_file

from kenflow.kernels.tensors import row_jet_launcher
from kenflow.schemas.errors import AuditError, InputError, KenflowError
from kenflow.stages.base.publication import Draft, Publication
from kenflow.stages.builtin import row_jet
from support.tensor_pipelines import run_stages, tensor, traced
from support.tensor_references import closed_form_jets, jet_inputs

LOGITS, DECODED = jet_inputs(0, 11, 3, 5)
VALUE, FIRST, SECOND = closed_form_jets(LOGITS, DECODED, 1.0)
JETS = {"uses": "row_jet", "logits": "in.safetensors", "decoded": "in.safetensors"}


@pytest.fixture(autouse=True)
def _inputs(_own_environment):
    save_file(
        {"logits": LOGITS, "decoded": DECODED, "targets": DECODED[:, 0].copy()}, "in.safetensors"
    )


def test_every_kind_of_source_gives_the_same_channels():
    np.save("fortran.npy", np.asfortranarray(LOGITS.astype(">f8")))
    # Stored with its last two axes swapped, which Arrow records as a permutation.
    swapped = DECODED.swapaxes(1, 2).copy().swapaxes(1, 2)
    pq.write_table(
        pa.table({"d": pa.FixedShapeTensorArray.from_numpy_ndarray(swapped)}),
        "in.parquet",
        row_group_size=4,
    )
    Path("weights.csv").write_text("Weights\n" + "2.25\n" * 11)
    results = run_stages(
        files={**JETS, "logits": "fortran.npy", "decoded": {"path": "in.parquet", "name": "d"}},
        loaded={"uses": "load", "path": "in.safetensors"},
        lists={
            "uses": "sql",
            "query": "select list_transform(logits, lambda x: x / 2) as half from loaded",
        },
        weights={"uses": "load", "path": "weights.csv"},
        tables={
            "uses": "row_jet",
            "logits": {"table": "lists", "name": "half"},
            "decoded": {"table": "loaded"},
            "weights": {"table": "weights"},
            "inv_tau": "2.0",
            "chunk_rows": 4,
        },
    )
    assert np.allclose(tensor(results["files"][""], "second"), SECOND, 1e-12, 1e-14)
    assert np.allclose(tensor(results["tables"][""], "second"), 1.5 * 4 * SECOND, 1e-12, 1e-14)
    assert results["tables"][""]["row"].to_pylist() == list(range(11))
    launches = [row for row in traced("row_jet") if row["stage"] == "tables"]
    assert [(row["first_row"], row["rows"]) for row in launches] == [(0, 4), (4, 4), (8, 3)]
    assert "11 rows are fewer than the 4,096" in launches[0]["path_reason"]


def test_the_fused_outputs():
    residuals = {"path": "in.safetensors", "name": "targets"}
    table = run_stages(jets={**JETS, "emit": "gauss_newton", "residuals": residuals})["jets"][""]
    assert table.column_names == ["row", "value", "gram", "gradient", "curvature"]
    assert np.allclose(tensor(table, "curvature"), np.einsum("nabc,nc->nab", SECOND, DECODED[:, 0]))


@pytest.mark.parametrize("atoms", [1, 2, 6])
def test_a_fit_finds_the_gates_and_leaves_atoms_off(atoms):
    hidden, decoded = jet_inputs(atoms, 30, atoms, 9)
    start = np.zeros_like(hidden)
    start[::2, 1:2] = hidden[::2, 1:2] = -np.inf
    targets = closed_form_jets(hidden / 2, decoded, 2.0)[0]
    save_file({"logits": start, "decoded": decoded, "targets": targets}, "in.safetensors")
    settings = {"emit": "fit", "targets": "in.safetensors", "inv_tau": 2, "steps": 60}
    tables = run_stages(fit={**JETS, **settings, "chunk_rows": 16})["fit"]
    logits = tensor(tables[""], "logits")
    assert np.allclose(closed_form_jets(logits, decoded, 2.0)[0], targets, atol=1e-7)
    assert np.array_equal(np.isinf(logits), np.isinf(start))
    assert tables["steps"].num_rows == 61


@pytest.mark.parametrize("suffix", ["safetensors", "parquet"])
@pytest.mark.slow
def test_a_streamed_result_is_never_all_in_memory(suffix, monkeypatch):
    logits, decoded = jet_inputs(1, 400, 16, 32)
    save_file({"logits": logits, "decoded": decoded}, "in.safetensors")
    monkeypatch.setattr(row_jet_launcher, "CHUNK_BYTES", 2**20)
    monkeypatch.setattr(row_jet, "MOST_TABLE_BYTES", 2**22)
    with pytest.raises(InputError, match="Stream it to a file"):
        run_stages(jets=JETS)
    run_stages(jets={**JETS, "path": f"out/jets.{suffix}", "chunk_rows": 400})  # imports
    tracemalloc.start()
    run_stages(jets={**JETS, "path": f"out/jets.{suffix}"})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    file = f"out/jets.{suffix}"
    second = (
        tensor(pq.read_table(file), "second") if suffix == "parquet" else load_file(file)["second"]
    )
    assert np.allclose(second, closed_form_jets(logits, decoded, 1.0)[2])
    assert peak < second.nbytes / 4


@pytest.mark.slow
def test_a_streamed_file_waits_for_the_audits(kenflow):
    with pytest.raises(AuditError):
        run_stages({"never": "select 1"}, jets={**JETS, "path": "out/jets.parquet"})
    assert not Path("out").exists()
    before = set(Path().iterdir())
    kenflow("run", "pipeline.yaml", "--local", status=3)
    assert set(Path().iterdir()) <= before


def test_a_draft_goes_with_its_pickle():
    publication, draft = Publication(), Draft(Path("out/x.npy"), 1)
    draft.file.write_text("content")
    publication.add(draft.path, draft)
    pickled = pickle.dumps(publication)
    del publication, draft
    pickle.loads(pickled).publish()
    assert Path("out/x.npy").read_text() == "content"
    assert not list(Path().rglob("*.tmp"))


def test_only_old_drafts_are_swept_away():
    for name in (".kenflow-old.tmp", ".kenflow-live.tmp", "old.tmp"):
        Path(name).touch()
        if "old" in name:
            os.utime(name, (0, 0))
    run_stages(jets={**JETS, "path": "jets.parquet"})
    assert {file.name for file in Path().glob("*.tmp")} == {".kenflow-live.tmp", "old.tmp"}


@pytest.mark.slow
def test_a_stage_with_a_timeout_streams_from_its_own_process_and_another_is_reused(kenflow):
    run_stages(streamed={**JETS, "path": "out/jets.parquet", "timeout": 100}, table=JETS)
    assert np.allclose(tensor(pq.read_table("out/jets.parquet"), "second"), SECOND)
    Path("out/jets.parquet").unlink()
    kenflow("run", "pipeline.yaml", "--local")
    assert Path("out/jets.parquet").exists()
    assert kenflow.query("select stage from stages where reused_from > ''") == [{"stage": "table"}]


def test_the_trace_says_why_auto_stayed_on_the_host(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(row_jet_launcher, "DEVICE_ROW_THRESHOLD", 11)
    run_stages(jets=JETS)
    assert "CuPy is not installed" in traced("row_jet")[0]["path_reason"]
    with pytest.raises(KenflowError, match="required, but CuPy is not installed"):
        run_stages(jets={**JETS, "device": "cuda"})


def test_the_stand_in_cannot_pass_for_a_gpu(stand_in_cupy):
    fit = {"emit": "fit", "targets": "in.safetensors", "steps": 2, "device": "cuda"}
    with pytest.raises(AuditError, match=r"^Audit `required-device-was-used` failed"):
        run_stages(jets=JETS | fit)
    assert {(r["path"], r["instruction_set"]) for r in traced("row_jet")} == {("cpu", "emulated")}


@pytest.mark.gpu
def test_on_a_gpu():
    table = run_stages(jets={**JETS, "device": "cuda"})["jets"][""]
    assert np.allclose(tensor(table, "second"), SECOND, 1e-9, 1e-12)
    assert [row["path"] for row in traced("row_jet")] == ["device"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"logits": "nan.npy"}, r"pipeline.yaml:\d+.*nan.npy, `logits` row 7 holds NaN"),
        ({"logits": "single.npy"}, "`logits` holds float32, not float64"),
        ({"decoded": "nan.npy"}, r"`decoded` has shape \[11, 3\]"),
        ({"logits": "objects.npy"}, "objects.npy is not readable"),
        ({"logits": "cut.npy"}, "cut.npy is not readable"),
        ({"logits": "cut.safetensors"}, "cut.safetensors is not readable"),
        ({"logits": "absent.npy"}, "does not exist"),
        ({"logits": "earlier"}, "another stage's table"),
        ({"logits": {"path": "in.safetensors", "name": "logit"}}, "Did you mean `logits`"),
        ({"logits": "ragged.parquet"}, r"row 1 \(from 0\), is not 2 long"),
        ({"weights": "ragged.parquet"}, r"row 1 \(from 0\), has a blank"),
        ({"logits": "twice.parquet"}, "two columns `logits`"),
        ({"weights": "renamed.parquet"}, "renamed.parquet is not readable"),
        ({"weights": "flipped.parquet"}, "flipped.parquet is not readable"),
        ({"decoded": "huge.npy", "emit": "gauss_newton"}, "`gram` is not finite in row 7"),
        ({"targets": "far.npy", "emit": "fit", "chunk_rows": 4}, "`error` is not finite in row 7"),
        ({"inv_tau": 0}, "inv_tau"),
        ({"emit": "fit"}, "needs the `targets`"),
        ({"targets": "in.safetensors"}, "add `emit: gauss_newton`"),
        ({"path": "in.safetensors"}, "Choose another path"),
    ],
)
def test_bad_input_is_refused_by_name(change, message):
    np.save("nan.npy", np.where(np.arange(11)[:, None] == 7, np.nan, LOGITS))
    np.save("single.npy", LOGITS.astype(np.float32))
    np.save("objects.npy", LOGITS.astype(object))
    Path("cut.npy").write_bytes(Path("nan.npy").read_bytes()[:-8])
    Path("cut.safetensors").write_bytes(Path("in.safetensors").read_bytes()[:-8])
    ragged = {"logits": [[1.0, 2.0], [3.0]], "weights": [1.0, None]}
    pq.write_table(pa.table(ragged), "ragged.parquet")
    pq.write_table(pa.table([LOGITS.tolist()] * 2, names=["logits"] * 2), "twice.parquet")
    raw = {"compression": "none", "write_statistics": False, "write_page_checksum": True}
    pq.write_table(pa.table({"weights": np.full(11, 0.3)}), "whole.parquet", **raw)
    whole = Path("whole.parquet").read_bytes()
    Path("renamed.parquet").write_bytes(whole.replace(b"weights", b"\xf7eights"))
    Path("flipped.parquet").write_bytes(whole.replace(b"\xd3\x3f", b"\xd2\x3f", 1))
    huge = DECODED * np.where(np.arange(11) == 7, 1e200, 1)[:, None, None]
    np.save("huge.npy", huge)
    np.save("far.npy", huge[:, 0])
    with pytest.raises(InputError, match=message):
        run_stages(jets=JETS | change)
