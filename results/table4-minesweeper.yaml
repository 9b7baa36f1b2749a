base: minesweeper-paper
set:
  model: {hidden_channels: 64, budget: plain}  # the paper's width is 512
  train: {lr: 0.01, eval_every: 10}
grid:
  model.backbone: [gcn, gated_gcn, gat_sep]
  model.scales: [0, 2]
  data.split: [0, 1, 2]
out: runs/table4-minesweeper
