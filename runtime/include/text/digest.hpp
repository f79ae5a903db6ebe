#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

struct XXH3_state_s;

namespace callsign {

inline constexpr std::size_t digest_length = 32;

/// BLAKE2b-128, in hexadecimal, of the parts, each preceded by its length as a little-endian u64.
std::string digest(const std::vector<std::string_view>& parts);

/// BLAKE2b-128 of the concatenated pieces, as raw bytes.
std::string raw_digest(const std::vector<std::string_view>& pieces);

/// XXH3-64. It is quick, and detects change but not forgery.
std::uint64_t checksum(std::span<const std::byte> bytes);
/// XXH3-128, in hexadecimal.
std::string wide_checksum(std::span<const std::byte> bytes);

/// `wide_checksum` of bytes that come in pieces.
class WideChecksum {
 public:
  WideChecksum();

  void add(std::span<const std::byte> bytes);
  void add_number(std::uint64_t number) { add(std::as_bytes(std::span(&number, 1))); }
  /// Adds its length too, so that no two lists of texts give the same bytes.
  void add_text(std::string_view text);
  std::string hex() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

std::string to_hex(std::string_view bytes);
std::string to_base64(std::string_view bytes);
std::string random_bytes(std::size_t count);

}  // namespace callsign
