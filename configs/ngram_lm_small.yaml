# A language model of about 1 MB for a vocabulary of 10,000 words.
data:
  train: demo:pydoc

tokenizer: {type: whitespace, lowercase: false}

model:
  type: ngram_lm
  embedding: {dim: 48, init: normal, scale: 0.05}
  tied: true
  unigram_bias: true
  context: 4
  history: 32
  decay: 0.9
  hidden: [128]
  gated: true
  activation: gelu
  residual: true
  layer_norm: true

train:
  epochs: 4
  batch_size: 1024
  optimizer: {type: adamw, lr: 8e-3, betas: [0.9, 0.99], weight_decay: 0.1}
  schedule: {type: linear, warmup_steps: 100}
  softmax: sampled
  sparse_updates: false
  table_storage: float16
