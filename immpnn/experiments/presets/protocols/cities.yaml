# What the four City-Networks presets share.
# Given by the paper and its code: all below. The width is the same at every number of scales.
# Inferred: full-batch steps. The authors sample 16 hops around all training nodes in one to three
#   batches, which covers nearly the whole graph. An epoch here is one step, so the cities with
#   several batches multiply epochs and eval_every by their number.
model:
  hidden_channels: 32
  num_layers: 16
  scales: 4
  dropout: 0.2
  residual: false
train:
  epochs: 20000
  lr: 0.001
  weight_decay: 0.00001
  eval_every: 100
