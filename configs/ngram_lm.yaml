# The neural language model of Bengio et al. 2003: y = b + Wx + U tanh(d + Hx).
#   textnn train configs/ngram_lm.yaml data.train=corpus.txt
# `textnn init --model ngram_lm --all` lists every key.
data:
  train: demo:pydoc  # a tenth of the lines is held out for validation

tokenizer:
  type: word  # or whitespace, character, bpe
  lowercase: false
  min_count: 2  # rarer words become the unknown word, which teaches the model to expect one

model:
  type: ngram_lm
  embedding: {dim: 64}
  context: 4  # x is the vectors of this many words
  hidden: [128]  # H and d
  activation: tanh
  shortcut: true  # W
  unigram_bias: true  # b starts at the words' log-frequencies
  dropout: 0.3

train:
  epochs: 8
  batch_size: 256  # tokens
  optimizer: {type: adamw, lr: 4e-3, weight_decay: 0.1}
  schedule: {type: cosine, warmup_steps: 50}
  clip_norm: 5
  patience: 2  # stop after two epochs with no better perplexity, and keep the best weights
