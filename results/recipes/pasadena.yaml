# Pasadena, a district with City-Networks' features and labels, on that benchmark's split sizes.
base: files
data: {edges: data/pasadena.npz, directed: false, ignore: edge_attr, shares: [0.1, 0.1, 0.8]}
model:
  budget: 100000
  num_layers: 4
  scales: 8
  norm: none
  root_weight: false
  edge_dropout: 0.1
  encoder: {name: activated, input_dropout: 0.1}
  eval_hierarchies: 16
train: {epochs: 1200, lr: 0.01, eval_every: 50}
when:
  - if: {model.scales: 0}
    set: {model.eval_hierarchies: 1}  # there is nothing to average
