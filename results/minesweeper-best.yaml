base: minesweeper-best
set: {model.budget: 105000}  # the preset's own width
grid:
  model.scales: [0, 1]
  data.split: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
out: runs/minesweeper-best
