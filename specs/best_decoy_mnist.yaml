# DecoyMNIST: one combination against the best figure in every column of the paper's tables.
data: {name: decoy_mnist}
model: {name: conv_net}
train:
  max_epochs: 8
  batch_size: 256
  lr: 3e-3
  callbacks: [one_cycle]
  optimizer: AdamW
  optimizer__weight_decay: 0.05
runs:
  best: {xil: [[rrr, 25600], [rrr_g, 8], {name: grad_cam, compare: energy, lam: 2}, [consistency, 0.3]]}
  no_decoy: {xil: [], data: {decoy: false}}
evaluate: {wr: [input_gradient, grad_cam, integrated_gradients, lime], rows: 1000}
seeds: [0, 1, 2]
threads: 2
