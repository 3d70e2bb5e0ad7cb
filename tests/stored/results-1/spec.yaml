data: {table: table.csv, test: table.csv, irrelevant: site}
model: {name: mlp, hidden: 2}
train: {max_epochs: 1}
runs:
  auto: {xil: auto}
evaluate:
  wr: [input_gradient]
  rows: 500
  metrics: []
seeds: [0]
feedback: false
