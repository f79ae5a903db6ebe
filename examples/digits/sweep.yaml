function: mlp.train
inputs: {x: "@digits.npz:images", y: "@digits.npz:labels"}
method: grid
metric: {name: accuracy, goal: maximize}
parameters:
  hidden: {values: [32, 64, 128]}
  rate: {values: [0.01, 0.03, 0.1, 0.3]}
  epochs: {value: 40}
