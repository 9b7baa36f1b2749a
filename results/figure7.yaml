base: graph-transfer
set:
  model.budget: plain
  train: {batch_size: 20, epochs: 4}  # at most 1,000 steps, where the preset allows 4,000 of 128 graphs
grid:
  data.shape: [clique_path, ring, crossed_ring]
  data.distance: [5, 10, 20, 30]
  model.scales: [0, 1, 2, 3]
out: runs/figure7
