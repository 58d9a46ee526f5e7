# Replays ten speculative rounds through two small Gated DeltaNet layers, with carried state and
# with snapshots, and demands the same bits of both. The weights, tokens and verdicts are synthetic.
# Round 4 has six drafts, which the carry kernel declines.
name: gdn-verify
params:
  capacity: 8

stages:
  rounds:
    uses: load
    path: rounds.csv

  carried:
    uses: gdn_verify
    rounds: rounds
    capacity: ${capacity}
    layers: &layers
      - {path: layer0.safetensors, key_heads: 2, value_heads: 4, key_dim: 16, value_dim: 16}
      - {path: layer1.safetensors, key_heads: 2, value_heads: 4, key_dim: 16, value_dim: 16}

  snapshots:
    uses: gdn_verify
    rounds: rounds
    mode: snapshot
    layers: *layers

  save-outputs:
    uses: export
    input: carried.outputs
    path: out/outputs.parquet

  save-states:
    uses: export
    input: carried.states
    columns: [state_0, window_0, state_1, window_1]
    path: out/states.safetensors

audits:
  same-outputs: from carried.outputs except from snapshots.outputs
  same-states: from carried.states except from snapshots.states
