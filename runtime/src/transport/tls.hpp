// This is the only part that knows of OpenSSL.
#pragma once

#include "os/descriptor.hpp"

#include <memory>
#include <span>
#include <string>

struct ssl_st;

namespace callsign::transport {

/// TLS 1.3 with a pre-shared key, over a socket that doesn't block. Its methods throw Unreachable
/// once the connection has failed or closed. Only one thread may use it.
class Tls {
 public:
  /// A client gives an identity, and a server, which gives none, learns it in the handshake.
  Tls(int socket, std::string key, std::string identity);
  Tls(const Tls&) = delete;
  Tls& operator=(const Tls&) = delete;

  const std::string& identity() const { return identity_; }

  /// These two return whether they are done. If not, call them again when the socket is ready.
  bool shake_hands();
  bool flush();
  /// These two return how many bytes they took, which is 0 if the socket must be waited for. After
  /// that, `write` must be given the same bytes again, and perhaps more.
  std::size_t read(std::span<std::byte> bytes);
  std::size_t write(std::span<const std::byte> bytes);
  /// Whether the last of those had to wait for room, and not for bytes.
  bool awaits_room() const { return awaits_room_; }

 private:
  bool has_succeeded(int result);
  void set_corked(bool is_corked);

  std::string key_;
  std::string identity_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> ssl_;
  std::uint64_t bytes_under_key_ = 0;
  bool awaits_room_ = false;
  bool is_corked_ = false;
};

}  // namespace callsign::transport
