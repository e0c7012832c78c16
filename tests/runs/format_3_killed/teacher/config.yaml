# The config of a textnn run, with every default filled in.
# Origin: {"source": ["rows.jsonl"], "pretrained": "99aa06d3014798d86001c324468d497f", "textnn": "0.2.0", "contents": null}
seed: 0
data:
  train: [/tmp/fz/format_3_killed/rows.jsonl]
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
  type: naive_bayes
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
  alpha: 0.03
train:
  epochs: 10
  batch_size: 64
  optimizer:
    type: adam
    lr: 0.001
    weight_decay: 0.0
    betas: [0.9, 0.999]
    eps: 1.0e-08
  table_optimizer: null
  sparse_updates: true
  schedule:
    type: constant
    warmup_steps: 0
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
  refit: true
  refit_epochs: null
  init_from: null
  teacher: null
  transfer_texts: 0
  device: auto
  precision: bfloat16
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
  cache: 0
sweep:
  method: grid
  trials: null
  space: {}
  seeds: 1
  folds: null
