# Point `from` at eICU-CRD as PhysioNet publishes it, or at its open demo.
# wardcast run examples/eicu.yaml
description: Alerts on eICU, beside the figures published for Odyssey.

data:
  eicu: {extract: eicu, from: ~/eicu-crd}

settings:
  task_set: v3  # the published concepts and alert events, as far as the data supports them
  # For the published model in place of ours, add `preset: odyssey-mixture`. It needs a GPU.

seeds: [0]

stages:
  train: {do: train}
  alerts: {do: evaluate, run: train}
  ablation:
    do: evaluate
    run: train
    only: ablation
    settings: {evaluate.cells: [death/24, acute_kidney_injury/24]}  # each takes ten refits of the GBM
  missingness: {do: evaluate, run: train, only: missingness}
  tables: {do: tables, run: train, published: eicu}
  export: {do: export, run: train}  # the only folder that is meant to leave
