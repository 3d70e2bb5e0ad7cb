# The paper's Tables 1 to 8 with three epochs, and three seeds for Tables 1 and 2 only.
extends: paper
train: {max_epochs: 3}
evaluate: {rows: 500}
seeds: [0]
runs:
  mnist/vanilla: &thrice {seeds: [0, 1, 2]}
  mnist/rrr: *thrice
  mnist/rrr_g: *thrice
  mnist/rbr: *thrice
  mnist/rrr+rrr_g: *thrice
  mnist/rrr+rbr: *thrice
  mnist/rrr_g+rbr: *thrice
  mnist/rrr+rrr_g+rbr: *thrice
