# wardcast run examples/bins.yaml --jobs 2
description: Does the best number of bins grow as a power of the size of the data?

data:  # one data set for each size
  shift: {synth: shift, subjects: &sizes [1000, 3000, 10000, 30000], parameters: {negative_mean: 0.45, positive_mean: 0.55}}
  addition: {synth: addition, subjects: *sizes}

settings:
  preset: tiny  # at every size
  model: {layers: 1}
  values: discrete  # for the paper's other binned encoding: `values: combined` and `encoding.binned: true`
  history: false
  finetune:
    folds: 1
    baselines: false
    epochs: 10
    patience: 2

arms:
  power-law: {encoding.bins: power_law}
  bins-2: {encoding.bins: 2}
  bins-4: {encoding.bins: 4}
  bins-8: {encoding.bins: 8}
  bins-16: {encoding.bins: 16}
  bins-32: {encoding.bins: 32}
  bins-64: {encoding.bins: 64}

seeds: [0, 1, 2]

stages:
  fit: {do: finetune}
