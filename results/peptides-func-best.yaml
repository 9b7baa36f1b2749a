base: peptides-func-best
grid:
  model.scales: [1, 0]
out: runs/peptides-func-best
