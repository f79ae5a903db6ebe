program: train.py
method: grid
metric: {name: loss}
parameters: {x: {values: [0, 1]}}
