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
  type: bpe
  lowercase: true
  min_count: 1
  max_size: 270
  max_tokens: null
model:
  type: class_lm
  classes: 3
  iterations: 32
train:
  epochs: 10
  batch_size: 64
  optimizer:
    lr: 0.001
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
