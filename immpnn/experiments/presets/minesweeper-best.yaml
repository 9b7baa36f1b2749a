# Minesweeper (Platonov et al.) with IM-GCN in tunedGNN's block. Ours, tuned on split 0's validation nodes.
data: {name: minesweeper}
model:
  hidden_channels: 32
  num_layers: 16
  scales: 1
  norm: batch
  scale_norm: batch  # without it, mixing blows up at this learning rate
  root_weight: true
  dropout: 0.25
train:
  epochs: 600
  lr: 0.03
  weight_decay: 0.2
  schedule: cosine
  warmup: 10
  eval_every: 20
