# Point `from` at your data cut. The user and the password come from the environment.
# wardcast run examples/gemini.yaml
description: Alerts on GEMINI, beside the figures published for Odyssey.

data:
  gemini: {extract: gemini, from: postgresql://db.example.org/datacut}

settings:
  task_set: v3  # the published concepts and alert events, as far as the data supports them
  # For the published model in place of ours, add `preset: odyssey-decomposed`. It needs a GPU.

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
  tables: {do: tables, run: train, published: gemini}
  export: {do: export, run: train}  # the only folder that is meant to leave
