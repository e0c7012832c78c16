# MLP10, which is MLP9 mixed with a trigram, from Bengio et al. 2003, "A Neural Probabilistic Language Model".
# Where it departs from the paper:
# - It trains with AdamW on mini-batches and a sampled softmax, not with SGD on single words.
# - The output's bias starts at the words' log-frequencies.
# - The trigram is Kneser-Ney, not deleted interpolation, and stops at the start of a line.
data:
  train: demo:pydoc

tokenizer: {type: whitespace, lowercase: false, min_count: 4}

model:
  type: ngram_lm
  embedding: {dim: 30}
  context: 4
  hidden: [100]
  activation: tanh
  shortcut: false
  unigram_bias: true
  across_lines: true  # the paper reads the corpus as one running text
  line_start_rate: 0

train:
  epochs: 6
  batch_size: 512
  optimizer: {type: adamw, lr: 5e-3, weight_decay: 0.1}
  schedule: {type: linear}
  softmax: sampled
  sparse_updates: false

mix:
  - model: {type: kneser_ney, order: 3}
    weight: 0.5
