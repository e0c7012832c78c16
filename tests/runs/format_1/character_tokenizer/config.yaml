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
  cache: auto
  split:
    valid: 0.1
    test: 0.0
    seed: 0
    group: null
    column: null
    folds: null
    fold: 0
tokenizer:
  type: character
  lowercase: true
  min_count: 1
  max_size: null
  max_tokens: null
model:
  type: cnn
  features: []
  word_dropout: 0.1
  hidden: []
  activation: relu
  bias: true
  dropout: 0.5
  drop_connect: 0.0
  residual: false
  layer_norm: false
  gated: false
  shortcut: false
  init: default
  embedding:
    dim: 4
    init: uniform
    scale: 0.1
    dropout: 0.0
    dropout_per: word
    subwords: []
    max_subwords: 200000
    pretrained: null
    extra_words: 0
    rescale: false
    freeze: false
  tag_dim: 16
  widths: [1, 2, 3]
  filters: 4
  pooling: [max]
train:
  epochs: 10
  batch_size: 32
  optimizer:
    type: adam
    lr: 0.003
    weight_decay: 0.0
    betas: [0.9, 0.999]
    eps: 1.0e-08
  table_optimizer: null
  sparse_updates: true
  schedule:
    type: linear
    warmup_steps: 0
    floor: 0.0
  clip_norm: null
  clip_value: null
  loss: cross_entropy
  softmax: exact
  negatives: 256
  label_smoothing: 0.1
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
