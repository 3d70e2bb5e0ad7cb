# The paper's main comparison on DecoyMNIST, for a few epochs and one seed.
data: {name: decoy_mnist}
model: {name: conv_net}
train: {max_epochs: 3, batch_size: 256, lr: 3e-3, callbacks: [one_cycle], feedback_batch_size: 32}
runs:
  vanilla: {xil: []}
  rrr: {xil: [[rrr, 2560]]}
  triple: {xil: [[rrr, 2560], [rrr_g, 1], [rbr, 391]]}
evaluate: {wr: [input_gradient, grad_cam, integrated_gradients, lime], rows: 500}
threads: 2
