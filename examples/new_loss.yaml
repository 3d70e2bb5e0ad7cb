# A new loss beside the paper's six, each with λ = auto. Then: xilskorch report results/new_loss
data: {name: decoy_digits}
model: {name: conv_net}
train: {max_epochs: 10, batch_size: 64, lr: 2e-3, callbacks: [one_cycle]}
runs:
  vanilla: {xil: []}
  paper: {combinations: {of: [rrr, rrr_g, rbr, cdep, hint, ce], sizes: [1]}}
  mine: {xil: [{class: my_losses.MarginGradient}]}
evaluate: {wr: [input_gradient, grad_cam], rows: 200}
seeds: [0, 1, 2]
