# A deep averaging network: pool the word vectors, then hidden layers and a softmax.
#   textnn train configs/dan.yaml data.train=reviews.csv
# `textnn init --model dan --all` lists every key.
data:
  train: demo:docstrings  # a tenth of the rows is held out for validation

tokenizer:
  type: word  # or whitespace, character
  lowercase: true

model:
  type: dan
  embedding: {dim: 128}
  pooling: [mean, max]  # any of sum, mean, max and min, side by side
  hidden: [128]
  activation: relu
  dropout: 0.3
  word_dropout: 0.3  # each step leaves out this share of a text's words

train:
  epochs: 15
  batch_size: 32
  optimizer: {type: adam, lr: 5e-3}
  schedule: {type: linear}  # the rate falls to 0 at the last step
  label_smoothing: 0.1
  clip_norm: 5
  patience: 5  # stop after five epochs with no better accuracy, and keep the best weights
