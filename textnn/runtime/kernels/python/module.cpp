#include "../simd/algebra.h"
#include "convert.h"

NB_MODULE(_kernels, module) {
  using namespace textnn;
  nb::set_leak_warnings(false);  // a model may well live until the interpreter ends
  module.def("simd_paths", [] {
    nb::list names;
    for (const Algebra* path : simd_paths()) names.append(path->name);
    return names;
  });
  module.def("simd_path", [] { return algebra().name; });
  module.def("choose_simd_path", [](nb::str name) { choose_simd_path(utf8(name)); });
  bind_text(module);
  bind_models(module);
  bind_answers(module);
  bind_training(module);
}
