# London (City-Networks) by the paper's protocol.
# Given and inferred: what protocols/cities.yaml says.
# Each of the protocol's 20,000 epochs has three steps here, and every 100th ends in a validation.
base: protocols/cities.yaml
data: {name: london}
train: {epochs: 60000, eval_every: 300}
