# The strongest feed-forward language model here, sized for about a million words.
# To mix it with a 5-gram, add the override: "mix=[{model: {type: kneser_ney}}]"
data:
  train: demo:pydoc

tokenizer: {type: whitespace, lowercase: false}

model:
  type: ngram_lm
  embedding: {dim: 160, init: normal, scale: 0.05}
  tied: true
  unigram_bias: true
  context: 4
  history: 96  # two decayed sums of older words: the clause, and the topic
  decay: [0.8, 0.97]
  across_lines: true
  line_start_rate: 0.1
  hidden: [320]
  gated: true
  activation: gelu
  residual: true
  layer_norm: true
  dropout: 0.15

train:
  epochs: 10
  batch_size: 1024
  optimizer: {type: adamw, lr: 4e-3, betas: [0.9, 0.99], weight_decay: 0.15}
  schedule: {type: linear, warmup_steps: 100}
  softmax: sampled
  negatives: 512
  sparse_updates: false
