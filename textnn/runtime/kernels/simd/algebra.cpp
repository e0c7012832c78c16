#include "algebra.h"

#include <atomic>

namespace textnn {

const std::vector<const Algebra*>& simd_paths() {
  static const std::vector<const Algebra*> paths = [] {
    std::vector<const Algebra*> found;
#ifdef TEXTNN_X86
    __builtin_cpu_init();
    const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (has_avx2 && __builtin_cpu_supports("avx512f")) found.push_back(&kAvx512);
    if (has_avx2) found.push_back(&kAvx2);
#endif
#ifdef TEXTNN_NEON
    found.push_back(&kNeon);
#endif
    found.push_back(&kPlain);
    return found;
  }();
  return paths;
}

namespace {

std::atomic<const Algebra*> chosen{simd_paths().front()};

}  // namespace

const Algebra& algebra() { return *chosen.load(std::memory_order_relaxed); }

void choose_simd_path(std::string_view name) {
  const auto& paths = simd_paths();
  const auto path = std::find_if(paths.begin(), paths.end(), [&](const Algebra* one) { return one->name == name; });
  check(path != paths.end(), "this processor has no such SIMD path");
  chosen = *path;
}

}  // namespace textnn
