# A multi-layer perceptron as a textbook trains it, with no short cuts: every weight is updated at every step,
# in float32, with dropout drawn afresh for each token.
data:
  train: demo:docstrings

model:
  type: dan
  embedding: {dim: 100, dropout: 0.2, dropout_per: token}
  pooling: sum  # the same as the word counts times a matrix
  hidden: [100]
  activation: tanh
  init: xavier_uniform
  dropout: 0.5

train:
  epochs: 30
  batch_size: 32
  optimizer: {type: sgd, lr: 0.03, momentum: 0.9}
  l2: 1e-4
  sparse_updates: false
  precision: float32
  patience: 5

predict:
  calibrate: false
