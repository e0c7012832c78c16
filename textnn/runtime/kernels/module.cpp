#include "kernels.h"

NB_MODULE(_kernels, module) {
  nb::set_leak_warnings(false);  // a model may well live until the interpreter ends
  for (auto bind : textnn::Binding::all()) bind(module);
}
