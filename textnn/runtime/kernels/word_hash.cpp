// Written from XXH3's specification, for little-endian machines. It has a formula for each range of lengths.
#include "word_hash.h"

#include <cstring>

namespace textnn {
namespace {

constexpr uint64_t kSecret[] = {0xBE4BA423396CFEB8, 0x1CAD21F72C81017C, 0xDB979083E96DD4DE, 0x1F67B3B7A4A44072,
                                0x78E5C0CC4EE679CB, 0x2172FFCC7DD05A82, 0x8E2443F7744608B8, 0x4C263A81E69035E0,
                                0xCB00C391BB52283C, 0xA32E531B8B65D088, 0x4EF90DA297486471, 0xD8ACDEA946EF1938,
                                0x3F349CE33F76FAA8, 0x1D4F0BC7C7BBDCF9, 0x3159B4CD4BE0518A, 0x647378D9C97E9FC8,
                                0xC3EBD33483ACC5EA, 0xEB6313FAFFA081C5, 0x49DAF0B751DD0D17, 0x9E68D429265516D3,
                                0xFCA1477D58BE162B, 0xCE31D07AD1B8F88F, 0x280416958F3ACB45, 0x7E404BBBCAFBD7AF};
constexpr uint64_t kPrimes32[] = {0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D};
constexpr uint64_t kPrimes64[] = {0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x85EBCA77C2B2AE63,
                                  0x27D4EB2F165667C5};

template <typename T>
uint64_t read(const char* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

uint64_t secret_at(size_t byte) { return read<uint64_t>(reinterpret_cast<const char*>(kSecret) + byte); }

// The two halves of the 128-bit product, combined.
uint64_t folded_product(uint64_t a, uint64_t b) {
  const uint64_t a0 = uint32_t(a), a1 = a >> 32, b0 = uint32_t(b), b1 = b >> 32;
  const uint64_t middle = (a0 * b0 >> 32) + uint32_t(a1 * b0) + a0 * b1;
  return a * b ^ (a1 * b1 + (a1 * b0 >> 32) + (middle >> 32));
}

uint64_t shifted(uint64_t x, int bits) { return x ^ x >> bits; }

uint64_t avalanche(uint64_t hash) { return shifted(shifted(hash, 37) * 0x165667919E3779F9, 32); }

uint64_t byte_swapped(uint64_t x) {
  x = (x & 0x00FF00FF00FF00FF) << 8 | (x >> 8 & 0x00FF00FF00FF00FF);
  x = (x & 0x0000FFFF0000FFFF) << 16 | (x >> 16 & 0x0000FFFF0000FFFF);
  return x << 32 | x >> 32;
}

// Sixteen bytes with as many of the secret.
uint64_t mixed(const char* at, size_t secret) {
  return folded_product(read<uint64_t>(at) ^ secret_at(secret), read<uint64_t>(at + 8) ^ secret_at(secret + 8));
}

uint64_t hash_up_to_3(const char* at, uint64_t size) {
  uint64_t hash = kSecret[7] ^ kSecret[8];
  if (size) {
    hash = read<uint8_t>(at) << 16 | read<uint8_t>(at + size / 2) << 24 | read<uint8_t>(at + size - 1) | size << 8;
    hash ^= uint32_t(shifted(kSecret[0], 32));
  }
  return shifted(shifted(shifted(hash, 33) * kPrimes64[1], 29) * kPrimes64[2], 32);
}

uint64_t hash_up_to_8(const char* at, uint64_t size) {
  uint64_t hash = (read<uint32_t>(at + size - 4) + (read<uint32_t>(at) << 32)) ^ kSecret[1] ^ kSecret[2];
  hash = (hash ^ (hash << 49 | hash >> 15) ^ (hash << 24 | hash >> 40)) * 0x9FB21C651E98DF25;
  return shifted((hash ^ ((hash >> 35) + size)) * 0x9FB21C651E98DF25, 28);
}

uint64_t hash_up_to_16(const char* at, uint64_t size) {
  const uint64_t low = read<uint64_t>(at) ^ kSecret[3] ^ kSecret[4];
  const uint64_t high = read<uint64_t>(at + size - 8) ^ kSecret[5] ^ kSecret[6];
  return avalanche(size + byte_swapped(low) + high + folded_product(low, high));
}

uint64_t hash_up_to_128(const char* at, uint64_t size) {
  uint64_t hash = size * kPrimes64[0];
  for (size_t i = 0; i <= (size - 1) / 32; ++i) {
    hash += mixed(at + 16 * i, 32 * i) + mixed(at + size - 16 * (i + 1), 32 * i + 16);
  }
  return avalanche(hash);
}

uint64_t hash_up_to_240(const char* at, uint64_t size) {
  uint64_t hash = size * kPrimes64[0];
  for (size_t i = 0; i < 8; ++i) hash += mixed(at + 16 * i, 16 * i);
  hash = avalanche(hash);
  for (size_t i = 8; i < size / 16; ++i) hash += mixed(at + 16 * i, 16 * (i - 8) + 3);
  return avalanche(hash + mixed(at + size - 16, 119));
}

uint64_t hash_of_stripes(const char* at, uint64_t size) {
  constexpr size_t kStripe = 64, kStripesInBlock = 16;
  uint64_t sums[] = {kPrimes32[2], kPrimes64[0], kPrimes64[1], kPrimes64[2],
                     kPrimes64[3], kPrimes32[1], kPrimes64[4], kPrimes32[0]};
  const auto accumulate = [&](const char* stripe, size_t secret) {
    for (size_t i = 0; i < 8; ++i) {
      const uint64_t value = read<uint64_t>(stripe + 8 * i), keyed = value ^ secret_at(secret + 8 * i);
      sums[i ^ 1] += value;
      sums[i] += uint32_t(keyed) * (keyed >> 32);
    }
  };
  for (size_t stripe = 0; stripe < (size - 1) / kStripe; ++stripe) {
    accumulate(at + stripe * kStripe, 8 * (stripe % kStripesInBlock));
    if ((stripe + 1) % kStripesInBlock) continue;
    for (size_t i = 0; i < 8; ++i) sums[i] = (shifted(sums[i], 47) ^ kSecret[16 + i]) * kPrimes32[0];
  }
  accumulate(at + size - kStripe, 121);
  uint64_t hash = size * kPrimes64[0];
  for (size_t i = 0; i < 4; ++i) hash += mixed(reinterpret_cast<const char*>(sums + 2 * i), 11 + 16 * i);
  return avalanche(hash);
}

}  // namespace

uint64_t word_hash(std::string_view word) {
  const char* at = word.data();
  const size_t size = word.size();
  if (size <= 3) return hash_up_to_3(at, size);
  if (size <= 8) return hash_up_to_8(at, size);
  if (size <= 16) return hash_up_to_16(at, size);
  if (size <= 128) return hash_up_to_128(at, size);
  if (size <= 240) return hash_up_to_240(at, size);
  return hash_of_stripes(at, size);
}

}  // namespace textnn
