// The hash that a model knows a word by.
#pragma once

#include <cstdint>
#include <string_view>

namespace textnn {

// XXH3, with 64 bits and no seed, as Python's `xxhash` gives it.
uint64_t word_hash(std::string_view word);

}  // namespace textnn
