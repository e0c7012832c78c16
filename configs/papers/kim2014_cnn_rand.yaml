# CNN-rand, from Kim 2014, "Convolutional Neural Networks for Sentence Classification".
# Where it departs from the paper:
# - Adadelta updates only the word vectors that a batch reads (sparse_updates: false updates them all).
# - Training stops after three epochs without a better validation accuracy.
# - Words are cut by textnn's tokenizer, and one that training never saw has a vector of zeros.
# - Each text is padded by its filter's width, not to the length of the longest text.
data:
  train: demo:docstrings
  split: {valid: 0.1}

model:
  type: cnn
  embedding: {dim: 300, init: uniform, scale: 0.25}
  widths: [3, 4, 5]
  filters: 100
  activation: relu
  dropout: 0.5

train:
  epochs: 25
  batch_size: 50
  optimizer: {type: adadelta, rho: 0.95}
  max_norm: 3
  patience: 3
