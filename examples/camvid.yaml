# A dataset of your own, with the layers, head and loss of PascalVOC-SP's GCN.
data: {name: "examples.camvid:CamVid"}
model:
  num_layers: 10
  scales: 4
  budget: 100000
  act: gelu
  edge_dim: null
  head: {name: lrgb_node, layers: 3}
train:
  epochs: 60
  warmup: 3
  batch_size: 4
  lr: 0.002
  schedule: cosine
  loss: weighted
  metric: f1
  eval_every: 2
