# A model takes a shortcut on decoy digits, then loses it. Needs no download.
data: {name: decoy_digits}
model: {name: conv_net}
train: {max_epochs: 10, batch_size: 64}
runs:
  vanilla: {xil: []}
  rrr+rrr_g: {xil: [[rrr, 10000], [rrr_g, 1]]}
evaluate: {wr: [input_gradient, grad_cam]}
