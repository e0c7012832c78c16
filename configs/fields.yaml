# Categories and numbers beside the text.
#   textnn train configs/fields.yaml data.train=reviews.csv
# `textnn inspect reviews.csv` lists the columns that could be fields.
data:
  text: [title, text]  # joined
  label: recommended
  fields: [age, department]  # each holds numbers or categories, as its values show
  categories: []  # name here a field such as a postcode, whose values only look like numbers

model:
  type: linear
  cost: 0.25  # solve it as an SVM
  words: false
  features: [{type: word_ngrams, weighting: tfidf}]
