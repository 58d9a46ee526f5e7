"""`load` and `export` with tensors."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from ml_dtypes import bfloat16
from safetensors.numpy import load_file, save_file

from kenflow.schemas.errors import InputError
from support.tensor_pipelines import run_stages

NUMBERS = np.arange(24).reshape(3, 2, 4)
TENSORS = {
    "flags": NUMBERS[:, 0, 0] > 0,
    "brain": (NUMBERS / 7).astype(bfloat16),
    "half": NUMBERS.astype(np.float16),
    "double": NUMBERS[:, 0] / 7,
    "whole": NUMBERS.astype(np.int16),
}


def convert(source, target, **settings):
    run_stages(
        table={"uses": "load", "path": source},
        save={"uses": "export", "input": "table", "path": target, **settings},
    )


@pytest.mark.parametrize("rows", [3, 0])
def test_a_round_trip_changes_no_type_shape_or_bit(rows):
    tensors = {name: tensor[:rows] for name, tensor in TENSORS.items()}
    save_file(tensors, "in.safetensors")
    convert("in.safetensors", "between.parquet")
    convert("between.parquet", "out.safetensors")

    def described(tensors):
        return {name: (t.dtype, t.shape, t.tobytes()) for name, t in tensors.items()}

    assert described(load_file("out.safetensors")) == described(tensors)


def test_npy_takes_one_column_and_widens_bf16():
    np.save("brain.npy", TENSORS["brain"])
    convert("brain.npy", "out.npy")
    assert np.load("out.npy").tobytes() == TENSORS["brain"].astype(np.float32).tobytes()
    Path("in.csv").write_text("name,price\na,1.50\nb,2.25\n")
    convert("in.csv", "out.npy", columns="price")
    assert np.load("out.npy").tolist() == [1.5, 2.25]


def test_an_export_rounds_neither_a_sum_nor_an_edited_bf16_column():
    run_stages(
        total={"uses": "sql", "query": f"select sum({2**53 + 1}) as total"},
        save={"uses": "export", "input": "total", "path": "out.npy"},
    )
    assert np.load("out.npy").tolist() == [2**53 + 1]
    np.save("brain.npy", np.ones(2, bfloat16))
    convert("brain.npy", "marked.parquet")
    table, edited = pq.read_table("marked.parquet"), np.float32([0.1, 0.5])
    pq.write_table(table.set_column(0, table.field(0), [edited]), "edited.parquet")
    convert("edited.parquet", "out.safetensors")
    assert load_file("out.safetensors")["brain"].tobytes() == edited.tobytes()


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("in.safetensors", "out.npy", "holds one tensor"),
        ("in.safetensors", "out.csv", "several values in a cell"),
        ("uneven.safetensors", "out.parquet", "must share a first axis"),
        ("text.csv", "out.safetensors", "`name` .* is no number"),
        ("reserved.csv", "out.safetensors", "keeps the name `__metadata__`"),
        ("text.npy", "out.parquet", "text.npy is not readable"),
    ],
)
def test_what_does_not_fit_is_refused(source, target, message):
    save_file(TENSORS, "in.safetensors")
    save_file({"a": np.ones(2), "b": np.ones(3)}, "uneven.safetensors")
    Path("reserved.csv").write_text("__metadata__\n1\n")
    for name in ("text.csv", "text.npy"):
        Path(name).write_text("name\nAda\n")
    with pytest.raises(InputError, match=message):
        convert(source, target)
    assert not Path(target).exists()
