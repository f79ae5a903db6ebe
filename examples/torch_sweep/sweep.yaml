function: digitnet.train
method: sobol
seed: 1
run_cap: 8
metrics:
  - {name: accuracy, goal: maximize}
  - {name: latency_ms, goal: minimize}
parameters:
  channels: {values: [4, 8, 16, 32]}
  layers: {min: 1, max: 3}
  rate: {distribution: log_uniform_values, min: 1e-4, max: 3e-2}
early_terminate: {type: median, min_iter: 3, min_trials: 3}
resources: {ranks: 2}
