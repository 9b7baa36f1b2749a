# Tolokers (Platonov et al.) with GCN in tunedGNN's block. Ours, tuned on validation nodes of splits 0 to 2.
data: {name: tolokers}
model:
  hidden_channels: 32
  num_layers: 8
  scales: 0  # a coarser scale scored lower on validation
  norm: batch
  root_weight: true
  act: gelu
  dropout: 0.3
  encoder: activated
  head: {name: linear, norm: layer}
train:
  epochs: 300
  lr: 0.03
  weight_decay: 0.2
  schedule: cosine
  warmup: 10
  eval_every: 10
