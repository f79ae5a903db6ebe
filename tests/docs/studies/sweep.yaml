function: train
method: random
metric: {name: loss}
parameters:
  rate: {min: 0.0, max: 1.0}
