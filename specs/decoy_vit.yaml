# A small vision transformer on decoy digits. It needs no download.
data: {name: decoy_digits}
model: {name: vit}
train: {max_epochs: 30, batch_size: 64, callbacks: [one_cycle]}
runs:
  vanilla: {xil: []}
  auto: {xil: auto}
  no_decoy: {xil: [], data: {decoy: false}}
evaluate: {wr: [attention_rollout, tmme, grad_cam]}
