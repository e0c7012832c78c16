# The strongest feed-forward language model here, for about a million words: two networks, averaged.
# On that little text, two of this size do better than one of twice the size, which overfits.
data:
  train: demo:pydoc

tokenizer: {type: whitespace, lowercase: false}

model: &network
  type: ngram_lm
  embedding: {dim: 128, init: normal, scale: 0.05}
  tied: true
  unigram_bias: true
  context: 4
  history: 64
  decay: 0.95
  across_lines: true
  line_start_rate: 0.05
  hidden: [256]
  gated: true
  activation: gelu
  residual: true
  layer_norm: true
  dropout: 0.12

train:
  epochs: 6
  batch_size: 1024
  optimizer: {type: adamw, lr: 5e-3, betas: [0.9, 0.99], weight_decay: 0.2}
  schedule: {type: linear, warmup_steps: 100}
  softmax: sampled
  sparse_updates: false

mix:
  - model: {<<: *network, context: 3, history: 96, decay: [0.75, 0.97]}
  # - model: {type: kneser_ney}  # a 5-gram lowers the perplexity further

predict: {cache: 2000}  # for running text; it is left out if it does not help on the validation text
