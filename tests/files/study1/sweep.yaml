function: f
method: grid
metric: {name: loss}
seed: 0
parameters:
  a: {values: [2, 5, 0, 1, 3]}
  n: {parameters: {b: {value: x}}}
early_terminate: {type: hyperband, min_iter: 2}
