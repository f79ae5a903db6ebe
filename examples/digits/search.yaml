function: mlp.train
inputs: {x: "@digits.npz:images", y: "@digits.npz:labels"}
method: bayes
metric: {name: accuracy, goal: maximize}
run_cap: 60
parameters:
  hidden: {values: [32, 64, 128]}
  rate: {distribution: log_uniform_values, min: 1e-3, max: 3}
  epochs: {value: 40}
early_terminate: {type: hyperband, min_iter: 2}
