# Two texts that are compared: paraphrases, similarity, entailment, or records of the same thing.
#   textnn train configs/pairs.yaml data.train=offers.csv
# With no config, `textnn train offers.csv "data.pair=[ours,theirs]"` mixes this network with an SVM.
data:
  pair: [ours, theirs]  # the two columns. The model sees what they share, and where they differ
  label: same  # classes, or with `label_type: number` a similarity
  # pair_vectors: hf:sentence-transformers/all-MiniLM-L6-v2  # to compare the meanings of their words too

model:
  type: dan
  words: false  # the comparison alone, without the words of the joined texts
  embedding: {dim: 16, scale: 0}
  hidden: [256]
  shortcut: true
  dropout: 0.3

train:
  epochs: 4
  optimizer: {type: adamw, lr: 2e-3, weight_decay: 1}
  table_optimizer: {type: adagrad, lr: 0.3, rowwise: true}
  schedule: {type: linear}
