# LRGB's Peptides-func with a shallow IM-GINE and a wide head. Ours, after GNN+, tuned on short runs.
data: {name: peptides-func, encoding: rwse}
model:
  budget: 500000
  num_layers: 3
  scales: 1
  backbone: {name: gine, style: linear}
  norm: batch
  residual: false
  dropout: 0.1
  readout: sum
  head: {name: wide, width: 416, layers: 4}
  eval_hierarchies: 4
train:
  epochs: 140
  batch_size: 64
  lr: 0.002
  weight_decay: 0.1
  schedule: cosine
  warmup: 2
  clip: 1.0
  eval_every: 10
