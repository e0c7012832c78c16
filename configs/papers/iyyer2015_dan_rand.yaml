# DAN-RAND, from Iyyer et al. 2015, "Deep Unordered Composition Rivals Syntactic Methods for Text Classification".
# Where it departs from the paper:
# - One learning rate and batch size serve every data set, and there is no L2 penalty.
# - Training stops after three epochs without a better validation accuracy.
# - Words are cut by textnn's tokenizer, and one that training never saw has a vector of zeros.
data:
  train: demo:docstrings
  split: {valid: 0.1}

model:
  type: dan
  embedding: {dim: 300}
  pooling: mean
  hidden: [300, 300, 300]
  activation: relu
  word_dropout: 0.3

train:
  epochs: 15
  batch_size: 50
  optimizer: {type: adagrad, lr: 0.005}
  patience: 3
