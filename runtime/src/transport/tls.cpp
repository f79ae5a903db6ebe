#include "transport/tls.hpp"

#include "bounds.hpp"
#include "os/tcp.hpp"

#include <callsign/error.hpp>

#include <openssl/err.h>
#include <openssl/ssl.h>

namespace callsign::transport {
namespace {

/// A record has at most 16 KiB. A system call for each would cost as much as the cipher does.
constexpr std::size_t write_buffer_bytes = 256 * kibibyte;
/// OpenSSL moves what it has read ahead after each record, so this is kept small.
constexpr std::size_t read_buffer_bytes = 50 * kibibyte;
/// Well below what RFC 8446 allows AES-GCM to encrypt under one key.
constexpr std::uint64_t most_bytes_under_key = 65536 * std::uint64_t{mebibyte};

void require_tls(bool has_worked) {
  if (!has_worked) {
    throw Unreachable("its bulk connection has failed");
  }
}

SSL* make_ssl() {
  static SSL_CTX* const context = [] {
    // A program may exit while a bulk thread is at work.
    OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr);
    return SSL_CTX_new(TLS_method());
  }();
  return context != nullptr ? SSL_new(context) : nullptr;
}

}  // namespace

Tls::Tls(int socket, std::string key, std::string identity)
    : key_(std::move(key)), identity_(std::move(identity)), ssl_(make_ssl(), SSL_free) {
  SSL* ssl = ssl_.get();
  require_tls(ssl != nullptr && SSL_set_min_proto_version(ssl, TLS1_3_VERSION) == 1 &&
              SSL_set_ciphersuites(ssl, "TLS_AES_128_GCM_SHA256") == 1 &&
              SSL_set_num_tickets(ssl, 0) == 1 && SSL_set_rfd(ssl, socket) == 1);
  BIO* buffer = BIO_new(BIO_f_buffer());
  SSL_set0_wbio(ssl, buffer);
  require_tls(buffer != nullptr && BIO_set_write_buffer_size(buffer, write_buffer_bytes) == 1);
  BIO_push(buffer, BIO_new_socket(socket, BIO_NOCLOSE));
  SSL_set_read_ahead(ssl, 1);
  SSL_set_default_read_buffer_len(ssl, read_buffer_bytes);
  SSL_set_mode(ssl, SSL_MODE_ENABLE_PARTIAL_WRITE);
  SSL_set_app_data(ssl, this);
  if (identity_.empty()) {
    SSL_set_accept_state(ssl);
    SSL_set_psk_server_callback(
        ssl, [](SSL* from, const char* claimed, unsigned char* into, unsigned room) {
          Tls& self = *static_cast<Tls*>(SSL_get_app_data(from));
          self.identity_ = claimed;
          return static_cast<unsigned>(self.key_.copy(reinterpret_cast<char*>(into), room));
        });
    return;
  }
  SSL_set_connect_state(ssl);
  // No authority is trusted, so a server that shows a certificate in place of the key fails.
  SSL_set_verify(ssl, SSL_VERIFY_PEER, nullptr);
  SSL_set_psk_client_callback(ssl, [](SSL* from, const char* /*hint*/, char* name,
                                      unsigned name_room, unsigned char* into, unsigned room) {
    const Tls& self = *static_cast<Tls*>(SSL_get_app_data(from));
    name[self.identity_.copy(name, name_room - 1)] = '\0';
    return static_cast<unsigned>(self.key_.copy(reinterpret_cast<char*>(into), room));
  });
}

bool Tls::has_succeeded(int result) {
  const int error = result == 1 ? SSL_ERROR_NONE : SSL_get_error(ssl_.get(), result);
  awaits_room_ = error == SSL_ERROR_WANT_WRITE;
  if (error != SSL_ERROR_NONE && error != SSL_ERROR_WANT_READ && !awaits_room_) {
    // The thread's other connections would otherwise take these errors for their own.
    ERR_clear_error();
    require_tls(false);
  }
  return error == SSL_ERROR_NONE;
}

bool Tls::shake_hands() {
  const bool is_done = has_succeeded(SSL_do_handshake(ssl_.get()));
  require_tls(!is_done || SSL_session_reused(ssl_.get()) == 1);
  return is_done;
}

/// Otherwise each buffer would end in a short packet, which wakes the receiver once more.
void Tls::set_corked(bool is_corked) {
  if (std::exchange(is_corked_, is_corked) != is_corked) {
    os::cork_tcp(SSL_get_rfd(ssl_.get()), is_corked);
  }
}

bool Tls::flush() {
  BIO* buffer = SSL_get_wbio(ssl_.get());
  awaits_room_ = BIO_flush(buffer) != 1;
  require_tls(!awaits_room_ || BIO_should_retry(buffer) != 0);
  set_corked(awaits_room_);
  return !awaits_room_;
}

std::size_t Tls::read(std::span<std::byte> bytes) {
  std::size_t count = 0;
  return has_succeeded(SSL_read_ex(ssl_.get(), bytes.data(), bytes.size(), &count)) ? count : 0;
}

std::size_t Tls::write(std::span<const std::byte> bytes) {
  std::size_t count = 0;
  set_corked(true);
  if (!has_succeeded(SSL_write_ex(ssl_.get(), bytes.data(), bytes.size(), &count))) {
    return 0;
  }
  if ((bytes_under_key_ += count) > most_bytes_under_key) {
    bytes_under_key_ = 0;
    require_tls(SSL_key_update(ssl_.get(), SSL_KEY_UPDATE_NOT_REQUESTED) == 1);
  }
  return count;
}

}  // namespace callsign::transport
