# SST-2 with a decoy word and a pretrained two-layer BERT: each training explainer against each scoring explainer.
data: {name: decoy_sst2}
model: {pretrained: google/bert_uncased_L-2_H-128_A-2}
train: {max_epochs: 3, batch_size: 32, callbacks: [one_cycle]}
runs:
  vanilla: {xil: []}
  no_decoy: {xil: [], data: {decoy: false}}
  auto: {xil: auto}
  rrr: {xil: [rrr]}
  attention_rollout: {xil: [attention_rollout]}
  weak_attention_rollout: {xil: [[attention_rollout, 300]]}
  tmme: {xil: [[tmme, 30000]]}
  rrr_g: {xil: [[rrr_g, 30]]}
  rrr+attention_rollout: {xil: [[rrr, 30], [attention_rollout, 300]]}
  rrr_g+attention_rollout: {xil: [[rrr_g, 30], [attention_rollout, 300]]}
evaluate: {wr: [input_gradient, attention_rollout, tmme, grad_cam, {name: integrated_gradients, n_steps: 16}]}
