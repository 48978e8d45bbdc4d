# wardcast run examples/bonsai.yaml
description: >-
  BONSAI's pipeline on a simulated registry: who has a first stroke within three years?
  Pretraining stops at the end of 2017, and the tests lie after that.

data:
  registry: {synth: registry, subjects: 20000}

settings:
  preset: bonsai
  # Smaller than published, for a laptop. Remove `model` and `train` for the published sizes.
  model: {layers: 3, max_context: 256}
  train:
    epochs: 3
    accumulate: 4

stages:
  pretrain:
    do: train
    settings: {before: 2018-01-01}

  cohort:
    do: cohort
    task: &task
      events:
        stroke: {starts_with: DIAGNOSIS//ICD//10//I63}
      outcome: stroke
      index: {date: 2014-06-30}
      age: {min: 50, max: 90}
      follow_up: {to: 3y}
      test: {split: held_out, date: 2018-06-30}  # other people, four years later
      folds: 3

  finetune:
    do: finetune
    run: pretrain
    labels: cohort
    settings:
      finetune:
        head: bigru
        learning_rate: 0.0005
        weight_decay: 0.01
        hide_signals: 0
        batch: 200
        accumulate: 2
        balance: weight
        stop_on: auroc
        epochs: 6  # published: 50
        patience: 2  # published: 10
        baselines: true

  later:  # the held-out people once more, three years further on
    do: cohort
    task:
      <<: *task
      test: {split: held_out, date: 2021-06-30}

  held-out: {do: evaluate, run: finetune, labels: later}
  risks: {do: predict, run: finetune, at: later, split: test}
  embeddings: {do: predict, run: pretrain, at: cohort, what: embeddings}
  report: {do: report, run: finetune}
