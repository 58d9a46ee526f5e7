"""A script that writes the synthetic inputs of the two tensor examples."""

import sys
from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16
from safetensors.numpy import save_file

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.outside import ROOT
from support.tensor_references import closed_form_jets, random_layer, random_tokens

NOTE = {"note": "synthetic"}


def write_row_jet(folder, random):
    rows, atoms, width = 96, 5, 12
    decoded = random.normal(size=(rows, atoms, width))
    hidden = closed_form_jets(random.normal(size=(rows, atoms)), decoded, 1.0)[0]
    tensors = {
        "logits": np.zeros((rows, atoms)),
        "decoded": decoded,
        "targets": hidden + 0.005 * random.normal(size=hidden.shape),
        "weights": random.uniform(0.5, 2, rows),
    }
    save_file(tensors, folder / "rows.safetensors", NOTE)


def write_gdn_verify(folder, random):
    lives = {"s1": (1, 8), "s2": (1, 4), "s3": (2, 10), "s4": (5, 10), "s5": (9, 10)}
    lines, tokens = ["round,sequence,drafts,accepted"], 0
    for round_ in range(1, 11):
        drafts = {4: 6, 7: 2}.get(round_, 4)
        for name in random.permutation(list(lives)):
            if lives[name][0] <= round_ <= lives[name][1]:
                lines.append(f"{round_},{name},{drafts},{random.integers(1, drafts + 1)}")
                tokens += drafts
    (folder / "rounds.csv").write_text("\n".join([*lines, ""]))
    for number in range(2):
        layer = random_layer(random, 2, 4, 16, 16)
        tensors = dict(zip("xab", random_tokens(random, layer, tokens), strict=True))
        tensors |= {"A_log": layer.A_log, "dt_bias": layer.dt_bias}
        tensors["conv_weight"] = layer.conv_weight.astype(bfloat16)
        save_file(tensors, folder / f"layer{number}.safetensors", NOTE)


if __name__ == "__main__":
    write_row_jet(ROOT / "data" / "row-jet", np.random.default_rng(1))
    write_gdn_verify(ROOT / "data" / "gdn-verify", np.random.default_rng(2))
