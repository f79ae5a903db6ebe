#pragma once

#include <string>
#include <string_view>

namespace callsign::transport {

/// The one secret that a cluster's members share. Every other key is derived from it.
class ClusterKey {
 public:
  struct Pair {
    std::string public_key;
    std::string secret_key;
  };

  static ClusterKey generate();
  /// Reads what `text()` wrote. Throws BadFile, naming `origin`.
  static ClusterKey parse(std::string_view text, const std::string& origin);

  std::string text() const;
  /// Identifies the key without revealing it.
  std::string fingerprint() const;
  Pair server_pair() const { return derive("server"); }
  Pair client_pair() const { return derive("client"); }
  /// The pre-shared key of bulk connections.
  std::string bulk_key() const { return derive("bulk").secret_key; }

 private:
  explicit ClusterKey(std::string secret) : secret_(std::move(secret)) {}
  Pair derive(std::string_view role) const;

  std::string secret_;
};

}  // namespace callsign::transport
