// Binds the heads. For one text, NumPy's calls or a dataclass's `__init__` would take as long as the model.
#include "../model.h"
#include "convert.h"

namespace textnn {
namespace {

nb::str interned(const char* text) { return nb::steal<nb::str>(PyUnicode_InternFromString(text)); }

// A head, with the strings that its answers are made of.
struct NamedHead {
  Head head;
  nb::tuple names;
  nb::str label = interned("label"), probability = interned("probability");
  nb::str probabilities = interned("probabilities"), labels = interned("labels"), value = interned("value");
};

// From a head of heads.py.
nb::capsule make_head(nb::handle given) {
  auto named = std::make_shared<NamedHead>();
  const nb::object labels = given.attr("labels");
  named->names = nb::tuple(nb::handle(labels));
  Head& head = named->head;
  head.labels = named->names.size();
  head.temperature = as<double>(given.attr("temperature"));
  const nb::object kind = given.attr("kind"), thresholds = given.attr("thresholds");
  if (!thresholds.is_none()) head.thresholds = as<std::vector<double>>(thresholds);
  if (const nb::object offsets = given.attr("offsets"); !offsets.is_none()) {
    head.offsets = as<std::vector<double>>(offsets);
  }
  if (utf8(kind) == "multi") head.kind = Head::Kind::kSeveralLabels;
  if (utf8(kind) == "number") {
    head.kind = Head::Kind::kNumber;
    head.mean = as<double>(given.attr("mean"));
    head.deviation = as<double>(given.attr("deviation"));
    head.low = as<std::optional<double>>(given.attr("low")).value_or(head.low);
    head.high = as<std::optional<double>>(given.attr("high")).value_or(head.high);
  }
  head.check_question({});
  return handle_of(named);
}

nb::dict number_columns(const Answers& answers, const NamedHead& named) {
  nb::dict columns;
  nb::list labels, values;
  for (const double value : answers.values) {
    labels.append(nb::none());
    values.append(value);
  }
  columns[named.label] = labels;
  columns[named.value] = values;
  return columns;
}

// As `head_results` gives them.
nb::dict columns_of(const Answers& answers, const NamedHead& named, const Question& question) {
  if (named.head.kind == Head::Kind::kNumber) return number_columns(answers, named);
  nb::dict columns;
  nb::list labels, probabilities;
  for (const auto& [label, probability] : answers.best) {
    const bool is_sure = probability >= question.threshold.value_or(0);
    labels.append(is_sure ? nb::object(named.names[label]) : nb::none());
    probabilities.append(probability);
  }
  columns[named.label] = labels;
  columns[named.probability] = probabilities;
  if (question.top_k) {
    nb::list rows;
    for (size_t first = 0; first < answers.ranked.size(); first += question.top_k) {
      nb::dict row;
      for (size_t i = first; i < first + question.top_k; ++i) {
        row[nb::object(named.names[answers.ranked[i].label])] = answers.ranked[i].probability;
      }
      rows.append(row);
    }
    columns[named.probabilities] = rows;
  }
  if (named.head.kind == Head::Kind::kSeveralLabels) {
    const Ragged& reached = answers.reached;
    nb::list rows;
    for (size_t text = 0; text < answers.best.size(); ++text) {
      nb::list row;
      for (int64_t i = reached.offsets[text]; i < reached.offsets[text + 1]; ++i)
        row.append(named.names[reached.ids[i]]);
      rows.append(row);
    }
    columns[named.labels] = rows;
  }
  return columns;
}

nb::dict answer_logits(nb::handle head, Matrix<const float> logits, size_t top_k, std::optional<double> threshold) {
  const NamedHead& named = *object_of<NamedHead>(head);
  const Question question{top_k, threshold};
  Answers answers;
  named.head.answer(logits, question, answers);
  return columns_of(answers, named, question);
}

// The columns, and how many texts `max_tokens` cut short.
nb::tuple answer_texts(nb::handle handle, nb::handle head, nb::list list, size_t top_k,
                       std::optional<double> threshold) {
  const Model& model = *object_of<Model>(handle);
  const NamedHead& named = *object_of<NamedHead>(head);
  const Strings texts(list);
  const Question question{top_k, threshold};
  Answers answers;
  const size_t truncated = without_gil([&] { return model.answer(texts, named.head, question, answers); });
  return nb::make_tuple(columns_of(answers, named, question), truncated);
}

// An instance of a frozen dataclass for each row, made as its `__init__` makes it. A field with no column is None.
nb::list instances(nb::type_object type, nb::tuple fields, nb::dict columns, size_t rows) {
  nb::list made;
  for (size_t row = 0; row < rows; ++row) {
    const nb::object instance =
        nb::steal(PyType_GenericNew(reinterpret_cast<PyTypeObject*>(type.ptr()), nullptr, nullptr));
    if (!instance.is_valid()) throw nb::python_error();
    for (nb::handle field : fields) {
      PyObject* column = PyDict_GetItem(columns.ptr(), field.ptr());
      PyObject* value = column ? PyList_GetItem(column, row) : Py_None;
      if (!value || PyObject_GenericSetAttr(instance.ptr(), field.ptr(), value)) throw nb::python_error();
    }
    made.append(instance);
  }
  return made;
}

}  // namespace

void bind_answers(nb::module_& module) {
  const auto any = nb::arg();
  const auto optional = nb::arg().none();
  module.def("softmax",
             [](Matrix<const float> logits, double temperature) { return to_numpy(softmax(logits, temperature)); });
  module.def("sigmoid",
             [](Matrix<const float> logits, double temperature) { return to_numpy(sigmoid(logits, temperature)); });
  module.def("head", make_head);
  module.def("answer_logits", answer_logits, any, any, any, optional);
  module.def("answer_texts", answer_texts, any, any, any, any, optional);
  module.def("instances", instances);
}

}  // namespace textnn
