# The config of a textnn run, with every default filled in.
# Origin: {"source": ["later.jsonl"], "pretrained": "579d3ca32b32f9fc398838fddfc94ca6", "textnn": "0.1.0", "budgeted_epochs": 8}
seed: 0
data:
  train: [/tmp/fz/later.jsonl]
  valid: []
  test: []
  unlabelled: []
  text: []
  label: []
  label_type: auto
  weight: null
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
  type: word
  lowercase: true
  min_count: 1
  max_size: null
  max_tokens: null
model:
  type: linear
  features:
  - type: word_ngrams
    min_count: 1
    max_size: null
    weighting: tfidf
    idf_power: 1.0
    label_ratio: false
    scale: 1.0
    dropout: 0.0
    sizes: [1, 2]
    skips: []
  word_dropout: 0.0
  words: false
  cost: null
train:
  epochs: 4
  batch_size: 32
  optimizer:
    type: adagrad
    lr: 0.5
    weight_decay: 0.0
    eps: 1.0e-10
    rowwise: false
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
  refit: true
  init_from: /tmp/fz/teacher
  teacher: null
  device: auto
  precision: float32
  table_storage: float32
  max_mb: null
  checkpoint_seconds: 0.0
  tensorboard: false
  max_memory_gb: null
mix: []
predict:
  calibrate: true
  tune_thresholds: false
  cache: 0
sweep:
  method: grid
  trials: null
  space: {}
  seeds: 1
  folds: null
