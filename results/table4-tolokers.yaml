base: tolokers
set:
  model: {hidden_channels: 64, budget: plain}  # the paper's width is 512
  train.eval_every: 10
grid:
  model.scales: [0, 2]
  train.lr: [0.01, 0.003]
  data.split: [0, 1, 2]
tune: [train.lr]
out: runs/table4-tolokers
