# The config of a textnn run, with every default filled in.
# Origin: {"source": ["pairs.jsonl"], "pretrained": "99aa06d3014798d86001c324468d497f", "textnn": "0.2.0", "contents": null}
seed: 0
data:
  train: [/tmp/tmp97jny2j3/pairs.jsonl]
  valid: []
  test: []
  unlabelled: []
  text: []
  pair: [a, b]
  pair_vectors: null
  fields: []
  categories: []
  label: []
  label_type: auto
  nested: false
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
  type: word
  lowercase: true
  normalize: auto
  min_count: 1
  max_size: null
  max_tokens: null
model:
  type: dan
  features: []
  word_dropout: 0.0
  hidden: [16]
  activation: relu
  bias: true
  dropout: 0.3
  drop_connect: 0.0
  residual: false
  layer_norm: false
  gated: false
  shortcut: true
  init: default
  embedding:
    dim: 16
    init: uniform
    scale: 0.0
    dropout: 0.0
    dropout_per: word
    subwords: []
    max_subwords: 200000
    pretrained: null
    extra_words: 0
    encoded: false
    rescale: false
    freeze: false
  tag_dim: 16
  pooling: [mean]
  words: false
train:
  epochs: 26
  batch_size: 16
  optimizer:
    type: adamw
    lr: 0.002
    weight_decay: 1.0
    betas: [0.9, 0.999]
    eps: 1.0e-08
  table_optimizer:
    type: adagrad
    lr: 0.3
    weight_decay: 0.0
    eps: 1.0e-10
    rowwise: true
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
  metric: last
  patience: null
  max_steps: null
  max_minutes: null
  refit: true
  refit_epochs: null
  init_from: null
  teacher: null
  transfer_texts: 0
  device: auto
  precision: float32
  table_storage: float16
  max_mb: null
  checkpoint_seconds: 60.0
  tensorboard: false
  max_memory_gb: null
mix:
- model:
    type: linear
    features: []
    word_dropout: 0.0
    words: false
    cost: 0.25
  weight: fitted
  tokenizer: {}
  train:
    class_weights: balanced
predict:
  calibrate: true
  tune_thresholds: false
  favour_rare: true
  target_precision: null
  cache: 0
sweep:
  method: grid
  trials: null
  space: {}
  seeds: 1
  folds: null
