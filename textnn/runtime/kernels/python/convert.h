// How the kernels' plain types cross to and from Python. Only the files of this folder know Python or its GIL.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <typeinfo>

#include "../arrays.h"

namespace nb = nanobind;

namespace textnn {

// For a kernel that touches no Python object between the conversion of its arguments and that of its result.
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

// NumPy takes the vector over, with no copy.
template <typename T>
nb::object to_numpy(std::vector<T>&& values) {
  auto* owned = new std::vector<T>(std::move(values));
  owned->reserve(1);  // so that it has an address
  nb::capsule owner(owned, [](void* pointer) noexcept { delete static_cast<std::vector<T>*>(pointer); });
  return nb::cast(nb::ndarray<nb::numpy, T>(owned->data(), {owned->size()}, owner));
}

// The arguments of Python's `Ragged`.
inline nb::tuple to_arrays(Ragged&& rows) {
  const nb::object weights = rows.is_weighted ? to_numpy(std::move(rows.weights)) : nb::none();
  return nb::make_tuple(to_numpy(std::move(rows.ids)), to_numpy(std::move(rows.offsets)), weights);
}

// A value of the wrong type is a ValueError, as it may come from a damaged file.
template <typename T>
T as(nb::handle given) {
  T value{};
  check(nb::try_cast(given, value), "a weight or a setting is of the wrong type or shape");
  return value;
}

template <typename Work>
auto without_gil(Work work) {
  nb::gil_scoped_release released;
  return work();
}

// Objects cross to Python as capsules. A bound class would clash with the copy of this module in an export.
template <typename T>
nb::capsule handle_of(std::shared_ptr<T> object) {
  using Kept = std::shared_ptr<const T>;
  return nb::capsule(new Kept(std::move(object)), typeid(T).name(),
                     [](void* pointer) noexcept { delete static_cast<Kept*>(pointer); });
}

template <typename T>
const std::shared_ptr<const T>& object_of(nb::handle handle) {
  void* pointer = PyCapsule_GetPointer(handle.ptr(), typeid(T).name());
  if (!pointer) throw nb::python_error();
  return *static_cast<std::shared_ptr<const T>*>(pointer);
}

// Good for as long as the string lives.
inline std::string_view utf8(nb::handle string) {
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(string.ptr(), &size);
  if (!bytes) throw nb::python_error();
  return {bytes, size_t(size)};
}

inline nb::str to_str(std::string_view text) { return nb::str(text.data(), text.size()); }

// A list of strings, to be read without the GIL. The tuple keeps them alive, whatever becomes of the list.
class Strings {
 public:
  explicit Strings(nb::handle list) : kept_(list) {
    views_.reserve(kept_.size());
    for (nb::handle string : kept_) views_.push_back(utf8(string));
  }
  operator Texts() const { return {views_.data(), views_.size()}; }

 private:
  nb::tuple kept_;
  std::vector<std::string_view> views_;
};

// Each of these adds some functions to the module.
void bind_text(nb::module_& module);
void bind_models(nb::module_& module);
void bind_answers(nb::module_& module);
void bind_training(nb::module_& module);

}  // namespace textnn

namespace nanobind::detail {

// A contiguous NumPy array, or null if the object is none of this type. One that is to be written is never a copy.
template <typename T, typename... Shape>
auto shared_array(handle source, uint32_t flags, cleanup_list* cleanup) {
  using Numpy = ndarray<T, Shape..., c_contig, device::cpu>;
  if (!std::is_const_v<T>) flags &= ~uint32_t(cast_flags::convert);
  make_caster<Numpy> caster;
  const bool fits = !source.is_none() && caster.from_python(source, flags, cleanup);
  return fits ? std::make_shared<Numpy>(std::move(caster.value)) : nullptr;
}

template <typename T>
struct type_caster<textnn::Span<T>> {
  NB_TYPE_CASTER(textnn::Span<T>, const_name("array"))

  bool from_python(handle source, uint32_t flags, cleanup_list* cleanup) noexcept {
    const auto array = shared_array<T>(source, flags, cleanup);
    if (array) value = {array->data(), array->size(), array};
    return bool(array);
  }
};

template <typename T>
struct type_caster<textnn::Matrix<T>> {
  NB_TYPE_CASTER(textnn::Matrix<T>, const_name("matrix"))

  bool from_python(handle source, uint32_t flags, cleanup_list* cleanup) noexcept {
    const auto array = shared_array<T, ndim<2>>(source, flags, cleanup);
    if (array) value = {array->data(), array->shape(0), array->shape(1), array};
    return bool(array);
  }
};

// From a matrix of float32, or of float16 that is viewed as uint16.
template <>
struct type_caster<textnn::Table> {
  NB_TYPE_CASTER(textnn::Table, const_name("table"))

  bool from_python(handle source, uint32_t flags, cleanup_list* cleanup) noexcept {
    const uint32_t as_it_is = flags & ~uint32_t(cast_flags::convert);
    return read<float>(source, as_it_is, cleanup) || read<textnn::Half>(source, as_it_is, cleanup) ||
           read<float>(source, flags, cleanup);
  }

  template <typename T>
  bool read(handle source, uint32_t flags, cleanup_list* cleanup) {
    make_caster<textnn::Matrix<const T>> matrix;
    if (!matrix.from_python(source, flags, cleanup)) return false;
    value = textnn::Table(matrix.value);
    return true;
  }
};

template <>
struct type_caster<textnn::Ragged> {
  NB_TYPE_CASTER(textnn::Ragged, const_name("tuple"))

  static handle from_cpp(textnn::Ragged&& rows, rv_policy, cleanup_list*) {
    return textnn::to_arrays(std::move(rows)).release();
  }
};

}  // namespace nanobind::detail
