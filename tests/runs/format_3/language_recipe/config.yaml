# The config of a textnn run, with every default filled in.
# Origin: {"source": ["stories.txt"], "pretrained": "99aa06d3014798d86001c324468d497f", "textnn": "0.2.0", "contents": null}
seed: 0
data:
  train: [/tmp/tmp97jny2j3/stories.txt]
  valid: []
  test: []
  unlabelled: []
  text: []
  pair: []
  pair_vectors: null
  fields: []
  categories: []
  label: []
  label_type: auto
  nested: auto
  label_map: {}
  label_names: {}
  weight: null
  tags: null
  format: null
  encoding: null
  separator: null
  header: null
  label_separator: null
  decimal_mark: null
  tidy: true
  on_error: stop
  max_text_chars: 10000000
  max_labels: 50000
  cache: auto
  split:
    valid: 0.1
    test: 0.0
    seed: 0
    group: null
    column: null
    time: null
    folds: null
    fold: 0
tokenizer:
  type: whitespace
  lowercase: false
  normalize: auto
  min_count: 1
  max_size: 50000
  max_tokens: null
model:
  type: ngram_lm
  hidden: [16]
  activation: gelu
  bias: true
  dropout: 0.25
  drop_connect: 0.0
  residual: true
  layer_norm: true
  gated: true
  shortcut: false
  init: default
  embedding:
    dim: 8
    init: normal
    scale: 0.05
    dropout: 0.0
    dropout_per: word
    subwords: []
    max_subwords: 200000
    pretrained: null
    extra_words: 0
    encoded: false
    rescale: false
    freeze: false
  tied: true
  unigram_bias: true
  across_lines: true
  context: 3
  line_start_rate: 0.45
  history: 32
  decay: [0.9]
  direct_order: 0
  direct_size: 4000000
train:
  epochs: 8
  batch_size: 32
  optimizer:
    type: adamw
    lr: 0.006
    weight_decay: 0.25
    betas: [0.9, 0.99]
    eps: 1.0e-08
  table_optimizer: null
  sparse_updates: false
  schedule:
    type: linear
    warmup_steps: 100
    floor: 0.0
  clip_norm: null
  clip_value: null
  loss: cross_entropy
  softmax: sampled
  negatives: 512
  label_smoothing: 0.0
  class_weights: null
  l2: 0.0
  max_norm: null
  metric: auto
  patience: null
  max_steps: null
  max_minutes: null
  refit: false
  refit_epochs: null
  init_from: null
  teacher: null
  transfer_texts: 0
  device: auto
  precision: float32
  table_storage: float32
  max_mb: null
  checkpoint_seconds: 60.0
  tensorboard: false
  max_memory_gb: null
mix: []
predict:
  calibrate: true
  tune_thresholds: false
  favour_rare: false
  target_precision: null
  cache: 2000
sweep:
  method: grid
  trials: null
  space: {}
  seeds: 1
  folds: null
