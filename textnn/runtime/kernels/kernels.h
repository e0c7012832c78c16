// What every kernel needs: arrays from and to NumPy, handles, checks and a small hash table.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string_view>
#include <typeinfo>
#include <vector>

namespace nb = nanobind;

namespace textnn {

template <typename T>
using Array = nb::ndarray<const T, nb::c_contig, nb::device::cpu>;
template <typename T>
using Matrix = nb::ndarray<T, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

// Sizes, ids and offsets may come from a damaged file. Python sees a failure as a ValueError.
inline void check(bool sound, const char* complaint) {
  if (!sound) throw std::invalid_argument(complaint);
}

// Rows of a `Ragged`: the offsets rise from 0 to the number of ids, and every id is under `limit`.
template <typename Offset>
void check_ragged(const Array<int32_t>& ids, const Array<Offset>& offsets, size_t limit) {
  const Offset* first = offsets.data();
  const size_t size = offsets.size();
  check(size && first[0] == 0 && size_t(first[size - 1]) == ids.size() && std::is_sorted(first, first + size),
        "offsets are out of order");
  uint32_t highest = 0;
  for (const int32_t *id = ids.data(), *end = id + ids.size(); id < end; ++id) {
    highest = std::max(highest, uint32_t(*id));
  }
  check(!ids.size() || highest < limit, "an id is out of range");
}

inline void prefetch([[maybe_unused]] const void* address) {
#ifdef __GNUC__
  __builtin_prefetch(address);
#endif
}

// NumPy takes the vector over, with no copy.
template <typename T>
nb::object to_numpy(std::vector<T>&& values) {
  auto* owned = new std::vector<T>(std::move(values));
  owned->reserve(1);  // so that it has an address
  nb::capsule owner(owned, [](void* pointer) noexcept { delete static_cast<std::vector<T>*>(pointer); });
  return nb::cast(nb::ndarray<nb::numpy, T>(owned->data(), {owned->size()}, owner));
}

// Rows that a kernel makes, and hands over as the arguments of Python's `Ragged`.
struct Ragged {
  void end_row() { offsets.push_back(int64_t(ids.size())); }
  nb::tuple arrays(bool weighted = false) {
    return nb::make_tuple(to_numpy(std::move(ids)), to_numpy(std::move(offsets)),
                          weighted ? to_numpy(std::move(weights)) : nb::none());
  }

  std::vector<int32_t> ids;
  std::vector<int64_t> offsets{0};
  std::vector<float> weights;
};

// Objects cross to Python as capsules. A bound class would clash with the copy of this module in an export.
template <typename T>
nb::capsule handle_of(std::shared_ptr<T> object) {
  return nb::capsule(new std::shared_ptr<T>(std::move(object)), typeid(T).name(),
                     [](void* pointer) noexcept { delete static_cast<std::shared_ptr<T>*>(pointer); });
}

template <typename T>
const std::shared_ptr<T>& object_of(nb::handle handle) {
  void* pointer = PyCapsule_GetPointer(handle.ptr(), typeid(T).name());
  if (!pointer) throw nb::python_error();
  return *static_cast<std::shared_ptr<T>*>(pointer);
}

// Good for as long as the string lives.
inline std::string_view utf8(nb::handle string) {
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(string.ptr(), &size);
  if (!bytes) throw nb::python_error();
  return {bytes, size_t(size)};
}

// A list of strings, to be read without the GIL. The tuple keeps them alive, whatever becomes of the list.
class Strings {
 public:
  explicit Strings(nb::handle list) : kept_(list) {
    views_.reserve(kept_.size());
    for (nb::handle string : kept_) views_.push_back(utf8(string));
  }
  size_t size() const { return views_.size(); }
  std::string_view operator[](size_t i) const { return views_[i]; }

 private:
  nb::tuple kept_;
  std::vector<std::string_view> views_;
};

// From a 64-bit hash to a number.
class HashTable {
 public:
  static constexpr uint32_t kAbsent = UINT32_MAX;

  uint32_t find(uint64_t hash) const { return slots_[place(hash)].value; }

  // The hash's value, which is `value` if it had none.
  uint32_t insert(uint64_t hash, uint32_t value) {
    Slot& slot = slots_[place(hash)];
    if (slot.value != kAbsent) return slot.value;
    slot = {hash, value};
    if (2 * ++size_ > slots_.size()) grow();
    return value;
  }

  void prefetch_slot(uint64_t hash) const { prefetch(&slots_[hash & (slots_.size() - 1)]); }

 private:
  struct Slot {
    uint64_t hash = 0;
    uint32_t value = kAbsent;
  };

  size_t place(uint64_t hash) const {
    const size_t mask = slots_.size() - 1;
    size_t i = hash & mask;
    while (slots_[i].hash != hash && slots_[i].value != kAbsent) i = (i + 1) & mask;
    return i;
  }

  void grow() {
    std::vector<Slot> old(2 * slots_.size());
    old.swap(slots_);
    for (const Slot& slot : old) {
      if (slot.value != kAbsent) slots_[place(slot.hash)] = slot;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(64);
  size_t size_ = 0;
};

// Each file adds its functions to the module by defining one of these.
struct Binding {
  using Bind = void (*)(nb::module_&);
  explicit Binding(Bind bind) { all().push_back(bind); }
  static std::vector<Bind>& all() {
    static std::vector<Bind> binds;
    return binds;
  }
};

}  // namespace textnn
