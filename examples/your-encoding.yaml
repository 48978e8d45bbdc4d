# Which encoding suits your task? Copy this file, and change its data and its task.
description: Which encoding of values best predicts death in hospital from the first day of a stay?

data:
  mine: {synth: ward, subjects: 5000}  # a stand-in. Put one of these in its place:
  # mine: path/to/meds
  # mine: {extract: my-spec.yaml, from: path/to/tables}

settings:
  history: false  # it would hand every arm the values
  finetune: {folds: 3, baselines: false}

arms:  # the first is kept unless another beats it by more than the noise
  token: {values: token}
  none: {values: none}  # do the values help at all?
  discrete: {values: discrete}
  combined: {values: combined}
  combined-binned: {values: combined, encoding.binned: true}
  concat: {values: concat}
  film: {values: film}

seeds: [0, 1, 2]

stages:
  cohort:
    do: cohort
    task:  # or the path of a task file
      events:
        admission: {starts_with: HOSPITAL_ADMISSION}
        discharge: {starts_with: HOSPITAL_DISCHARGE}
      outcome: death
      index: {event: admission, offset: 24h}
      follow_up: {to: discharge}
      folds: 3
  fit:
    do: finetune
    labels: cohort  # or the path of MEDS labels, with no cohort stage
