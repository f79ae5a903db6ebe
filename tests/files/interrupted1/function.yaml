function: f
method: grid
metric: {name: loss}
parameters: {x: {values: [0, 1]}, epochs: {value: 3}}
