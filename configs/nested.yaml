# Labels inside labels. The levels are predicted together, so an answer is always a path that training has.
#   textnn train configs/nested.yaml data.train=products.csv
data:
  label: [category, subcategory, kind]  # the broadest first
  nested: true  # `auto` looks at the rows, and `false` predicts each column by itself
  label_map: {}  # for example {Teas: Tea, Other: null} merges one label into another, and drops a third

model:
  type: linear
  cost: 0.6  # solve it as an SVM
  words: false
  features: [{type: word_ngrams, weighting: tfidf}, {type: char_ngrams, weighting: tfidf}]
