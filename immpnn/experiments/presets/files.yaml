# Your own data: give data.edges and data.nodes, data.smiles or data.meshes, and data.label.
data: {name: files}
model:
  hidden_channels: 64
  num_layers: 3
  scales: 3
  norm: batch
  root_weight: true
  dropout: 0.2
train:
  epochs: 200
  lr: 0.005
  schedule: cosine
  eval_every: 2
  clip: 1.0
when:
  - if: {data.edges: null, data.meshes: null}
    set:
      model.backbone: gine
      model.scales: 2
      model.root_weight: false
      train.epochs: 60
      train.batch_size: 64
      train.lr: 0.002
      train.eval_every: 1
  - if: {data.edges: null, data.smiles: null}
    set:
      model.scales: 4
      model.coarsener: voxel
      model.mixer: cycle
      model.pooling: smooth
      model.geometry: 3
      model.scale_features: size
      model.eval_hierarchies: 4
      model.dropout: 0.0
      train.epochs: 100
      train.batch_size: 4
      train.lr: 0.003
      train.eval_every: 1
