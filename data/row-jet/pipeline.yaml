# Fits the gates of a sparse autoencoder by damped Newton steps, then saves the derivatives at the
# answer. The data is synthetic: each target is a hidden mixture of its row's five atoms, plus noise.
name: row-jet
params:
  rows: rows.safetensors
  steps: 15

stages:
  fit:
    uses: row_jet
    emit: fit
    logits: ${rows}
    decoded: ${rows}
    targets: ${rows}
    weights: ${rows}
    steps: ${steps}

  jets:
    uses: row_jet
    logits: {table: fit}
    decoded: ${rows}
    weights: ${rows}
    path: out/jets.safetensors

  save-logits:
    uses: export
    input: fit
    columns: logits
    path: out/logits.npy

  save-errors:
    uses: export
    input: fit.steps
    path: out/errors.csv

audits:
  the-error-falls-a-hundredfold: |
    select arg_min(error, step) as before, arg_max(error, step) as after
    from fit.steps
    having after > before / 100
