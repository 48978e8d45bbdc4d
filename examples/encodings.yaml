# wardcast run examples/encodings.yaml --jobs 2
description: How well does each encoding of lab values do on eleven tasks whose best possible AUROC is known?

data:
  base: {synth: base, subjects: &subjects 20000}
  shift: {synth: shift, subjects: *subjects}
  label-noise: {synth: label-noise, subjects: *subjects}
  missing-labs: {synth: missing-labs, subjects: *subjects}
  frequency: {synth: frequency, subjects: *subjects}
  switch: {synth: switch, subjects: *subjects}
  addition: {synth: addition, subjects: *subjects}
  multiplication: {synth: multiplication, subjects: *subjects}
  polynomial: {synth: polynomial, subjects: *subjects}
  nested-polynomial: {synth: nested-polynomial, subjects: *subjects}
  logistic: {synth: logistic, subjects: *subjects}

settings:
  preset: tiny
  history: false  # it would hand every arm the values
  finetune:
    folds: 1
    baselines: false
    epochs: 12
    patience: 3

arms:  # the first is the default
  token: {values: token}
  none: {values: none}
  discrete: {values: discrete}
  combined: {values: combined}
  combined-binned: {values: combined, encoding.binned: true}
  concat: {values: concat}
  film: {values: film}

seeds: [0, 1, 2]

stages:
  fit: {do: finetune}  # from scratch, on each task's own labels
