# A model takes a shortcut on decoy digits, then loses it. Needs no download.
data: {name: decoy_digits}
model: {name: conv_net}
train: {max_epochs: 12, batch_size: 64, lr: 2e-3, callbacks: [one_cycle]}
runs:
  vanilla: {xil: []}
  rrr+rrr_g: {xil: [[rrr, 10000], [rrr_g, 1]]}
  auto: {xil: auto}
evaluate: {wr: [grad_cam, integrated_gradients], rows: 100}
