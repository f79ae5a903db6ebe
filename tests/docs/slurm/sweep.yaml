function: train
method: grid
parameters:
  rate: {values: [0.1, 0.2]}
