base: tolokers-best
set: {model.budget: plain}
grid:
  model.scales: [0, 1]
  data.split: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
out: runs/tolokers-best
