// Binds the kernels of training.
#include "../training.h"

#include "convert.h"

namespace textnn {

void bind_training(nb::module_& module) {
  const auto any = nb::arg();
  const auto optional = nb::arg().none();
  module.def("use_team", [](uintptr_t address) { use_team(reinterpret_cast<StartTeam>(address)); });
  module.def("distinct", [](Array<int32_t> ids) {
    Distinct found = without_gil([&] { return distinct(ids); });
    return nb::make_tuple(to_numpy(std::move(found.ids)), to_numpy(std::move(found.places)));
  });
  module.def("take_rows", take_rows, any, any, optional, any);
  module.def("keep", keep, any, any, optional, any);
  module.def("sum_bags", sum_bags, WithoutGil());
  module.def("spread_bags", spread_bags, WithoutGil());
  module.def("max_windows", max_windows, WithoutGil());
  module.def("winning_words", winning_words);
  module.def("adagrad", adagrad, WithoutGil());
  module.def("adam", adam, WithoutGil());
  module.def("descend", descend, WithoutGil());
}

}  // namespace textnn
