# A convolutional classifier: filters of several widths, pooled over time.
#   textnn train configs/cnn.yaml data.train=reviews.csv
# `textnn init --model cnn --all` lists every key.
data:
  train: demo:docstrings  # a tenth of the rows is held out for validation

tokenizer:
  type: word  # or whitespace, character
  lowercase: true

model:
  type: cnn
  embedding: {dim: 128, dropout: 0.3}
  widths: [1, 2, 3]  # in words
  filters: 100  # of each width
  pooling: max  # any of sum, mean, max and min; max alone is the fastest
  hidden: []  # layers between the pooled filters and the softmax
  activation: relu
  dropout: 0.5
  word_dropout: 0.2

train:
  epochs: 12
  batch_size: 32
  optimizer: {type: adam, lr: 4e-3}
  schedule: {type: linear}  # the rate falls to 0 at the last step
  label_smoothing: 0.1
  clip_norm: 5
  patience: 5  # stop after five epochs with no better accuracy, and keep the best weights
