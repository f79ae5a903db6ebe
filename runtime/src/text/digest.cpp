#include "text/digest.hpp"

#include <sodium.h>
#include <xxhash.h>
#ifdef CALLSIGN_XXHASH_DISPATCH
// It replaces the XXH3 functions by ones that use this CPU's widest vectors, for the same results.
#include <xxh_x86dispatch.h>
#endif

#include <bit>
#include <cstdint>
#include <stdexcept>

namespace callsign {
namespace {

static_assert(std::endian::native == std::endian::little, "every format here is little-endian");

void start_sodium() {
  static const int status = sodium_init();
  if (status < 0) {
    throw std::runtime_error("libsodium failed to start");
  }
}

const unsigned char* unsigned_bytes(const void* data) {
  return static_cast<const unsigned char*>(data);
}

std::string hex_of(XXH128_hash_t hash) {
  XXH128_canonical_t bytes;
  XXH128_canonicalFromHash(&bytes, hash);
  return to_hex({reinterpret_cast<const char*>(&bytes), sizeof bytes});
}

}  // namespace

std::string digest(const std::vector<std::string_view>& parts) {
  std::vector<std::uint64_t> lengths;
  std::vector<std::string_view> pieces;
  lengths.reserve(parts.size());
  for (const std::string_view part : parts) {
    const auto* length = reinterpret_cast<const char*>(&lengths.emplace_back(part.size()));
    pieces.insert(pieces.end(), {{length, sizeof(std::uint64_t)}, part});
  }
  return to_hex(raw_digest(pieces));
}

std::string raw_digest(const std::vector<std::string_view>& pieces) {
  start_sodium();
  std::string hash(digest_length / 2, '\0');
  crypto_generichash_state state;
  crypto_generichash_init(&state, nullptr, 0, hash.size());
  for (const std::string_view piece : pieces) {
    crypto_generichash_update(&state, unsigned_bytes(piece.data()), piece.size());
  }
  crypto_generichash_final(&state, reinterpret_cast<unsigned char*>(hash.data()), hash.size());
  return hash;
}

std::uint64_t checksum(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

std::string wide_checksum(std::span<const std::byte> bytes) {
  return hex_of(XXH3_128bits(bytes.data(), bytes.size()));
}

WideChecksum::WideChecksum()
    : state_(XXH3_createState(), [](XXH3_state_t* state) { XXH3_freeState(state); }) {
  if (!state_) {
    throw std::bad_alloc();
  }
  XXH3_128bits_reset(state_.get());
}

void WideChecksum::add(std::span<const std::byte> bytes) {
  XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
}

void WideChecksum::add_text(std::string_view text) {
  add_number(text.size());
  add(std::as_bytes(std::span(text)));
}

std::string WideChecksum::hex() const { return hex_of(XXH3_128bits_digest(state_.get())); }

std::string to_hex(std::string_view bytes) {
  std::string hex(bytes.size() * 2, '\0');
  sodium_bin2hex(hex.data(), hex.size() + 1, unsigned_bytes(bytes.data()), bytes.size());
  return hex;
}

std::string to_base64(std::string_view bytes) {
  std::string text(sodium_base64_encoded_len(bytes.size(), sodium_base64_VARIANT_ORIGINAL), '\0');
  sodium_bin2base64(text.data(), text.size(), reinterpret_cast<const unsigned char*>(bytes.data()),
                    bytes.size(), sodium_base64_VARIANT_ORIGINAL);
  text.pop_back();
  return text;
}

std::string random_bytes(std::size_t count) {
  start_sodium();
  std::string bytes(count, '\0');
  randombytes_buf(bytes.data(), count);
  return bytes;
}

}  // namespace callsign
