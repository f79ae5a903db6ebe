#include "transport/cluster_key.hpp"

#include "text/digest.hpp"
#include "text/encoding.hpp"
#include "text/wording.hpp"

#include <callsign/error.hpp>

#include <sodium.h>

namespace callsign::transport {
namespace {

constexpr std::size_t key_bytes = 32;
constexpr std::string_view prefix = "callsign-key-1:";

unsigned char* raw(std::string& bytes) { return reinterpret_cast<unsigned char*>(bytes.data()); }

const unsigned char* raw(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

}  // namespace

ClusterKey ClusterKey::generate() { return ClusterKey(random_bytes(key_bytes)); }

ClusterKey ClusterKey::parse(std::string_view text, const std::string& origin) {
  text = trim(text.substr(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0));
  std::string secret(key_bytes, '\0');
  const bool valid = text.starts_with(prefix) && text.size() == prefix.size() + 2 * key_bytes &&
                     sodium_hex2bin(raw(secret), key_bytes, text.data() + prefix.size(),
                                    2 * key_bytes, nullptr, nullptr, nullptr) == 0;
  if (!valid) {
    throw BadFile(origin +
                  " is not a cluster key of format 1; copy it again from the cluster's directory");
  }
  return ClusterKey(std::move(secret));
}

std::string ClusterKey::text() const { return std::string(prefix) + to_hex(secret_) + "\n"; }

std::string ClusterKey::fingerprint() const { return digest({"fingerprint", secret_}); }

ClusterKey::Pair ClusterKey::derive(std::string_view role) const {
  Pair pair{std::string(key_bytes, '\0'), std::string(key_bytes, '\0')};
  crypto_generichash(raw(pair.secret_key), key_bytes, raw(role), role.size(), raw(secret_),
                     key_bytes);
  crypto_scalarmult_base(raw(pair.public_key), raw(pair.secret_key));
  return pair;
}

}  // namespace callsign::transport
