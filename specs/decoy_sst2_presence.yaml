# SST-2 with a word whose mere presence gives a class away, and a pretrained two-layer BERT.
data: {name: decoy_sst2, cue: presence}
model: {pretrained: google/bert_uncased_L-2_H-128_A-2}
train: {max_epochs: 3, batch_size: 32, callbacks: [one_cycle]}
runs:
  vanilla: {xil: []}
  auto: {xil: auto}
  no_decoy: {xil: [], data: {decoy: false}}
evaluate: {wr: [input_gradient, attention_rollout]}
