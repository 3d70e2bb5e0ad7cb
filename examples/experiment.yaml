# Run with: xilskorch run examples/experiment.yaml
data: {name: decoy_digits}
model: {name: mlp, hidden: 128}
train: {max_epochs: 10, batch_size: 64, lr: 1e-3}
runs:
  vanilla: {xil: []}
  no_decoy: {xil: [], data: {decoy: false}}
  rrr_and_ce: {xil: [[rrr, 1000], {name: ce, lam: 1, refill: noise}]}
  tuned: {xil: [rrr], search: {grid: {xil__rrr__lam: [1, 1000]}, cv: 2}}
evaluate: {wr: [input_gradient, integrated_gradients], rows: 200, metrics: [f1_macro]}
seeds: [0, 1]
