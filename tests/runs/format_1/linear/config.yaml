# The config of a textnn run, with every default filled in.
seed: 0
data:
  train: []
  valid: []
  test: []
  text: []
  label: []
  tags: null
  format: null
  encoding: null
  separator: null
  header: null
  label_separator: null
  on_error: stop
  max_text_chars: 10000000
  max_labels: 50000
  split:
    valid: 0.1
    test: 0.0
    seed: 0
    group: null
    column: null
    folds: null
    fold: 0
tokenizer:
  type: word
  lowercase: true
  min_count: 1
  max_size: null
  max_tokens: null
model:
  features:
  - min_count: 1
    max_size: 40
    weighting: tfidf
    idf_power: 1.0
    label_ratio: true
    scale: 1.0
    dropout: 0.0
    type: word_ngrams
    sizes: [1, 2]
    skips: [2]
  - min_count: 1
    max_size: 40
    weighting: mean
    idf_power: 1.0
    label_ratio: false
    scale: 1.0
    dropout: 0.0
    type: char_ngrams
    sizes: [3, 4, 5]
  word_dropout: 0.0
  type: linear
  words: true
train:
  epochs: 3
  batch_size: 16
  optimizer:
    lr: 0.05
    weight_decay: 0.0
    type: adam
    betas: [0.9, 0.999]
    eps: 1.0e-08
  table_optimizer: null
  sparse_updates: true
  schedule:
    warmup_steps: 0
    type: constant
  clip_norm: null
  clip_value: null
  loss: cross_entropy
  softmax: exact
  negatives: 256
  label_smoothing: 0.0
  class_weights: null
  l2: 0.0
  max_norm: null
  metric: auto
  patience: null
  max_steps: null
  max_minutes: null
  refit: false
  init_from: null
  device: auto
  precision: float32
  table_storage: float32
  checkpoint_seconds: 60.0
  tensorboard: false
  max_memory_gb: null
mix: []
predict:
  calibrate: true
  tune_thresholds: false
sweep:
  method: grid
  trials: null
  space: {}
  seeds: 1
  folds: null
