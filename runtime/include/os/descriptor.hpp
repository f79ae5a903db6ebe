#pragma once

#include <sys/types.h>

#include <cstddef>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace callsign::os {

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

/// Throws std::system_error for errno. `action` completes "cannot ...".
[[noreturn]] void throw_errno(const std::string& action);

/// Passes on the result of a system call, or throws if it is negative.
template <class T>
T checked(T result, const char* action) {
  if (result < 0) {
    throw_errno(action);
  }
  return result;
}

struct Pipe {
  Descriptor reader;
  Descriptor writer;
};

Pipe make_pipe();
/// Two connected sockets that keep message boundaries.
std::pair<Descriptor, Descriptor> make_socket_pair();
void set_nonblocking(int descriptor);

void write_all(int descriptor, std::string_view bytes);
/// Reads once and appends to `text`. Returns false at end of file, or if the read would block.
bool read_some(int descriptor, std::string& text);

Descriptor make_event();
void signal_event(int event);
/// Resets the event. Blocks until it is signalled, unless the descriptor is non-blocking.
void clear_event(int event);

inline constexpr std::size_t max_descriptors_at_once = 128;

/// These two return what send(2) and recv(2) do. Receiving never blocks.
ssize_t send_with_descriptors(int socket, std::span<const std::byte> bytes,
                              std::span<const int> descriptors);
ssize_t receive_with_descriptors(int socket, std::span<std::byte> bytes,
                                 std::deque<Descriptor>& descriptors);

/// Returns false if the socket is full or closed.
bool send_descriptors(int socket, std::span<const int> descriptors);
/// Returns the descriptors of the next message, or none if no message is waiting.
std::deque<Descriptor> receive_descriptors(int socket);

/// A path by which this process can open the descriptor again.
std::string path_of(int descriptor);
/// Like `path_of`, but this user's other processes can open it too, while this process lives.
std::string path_for_children(int descriptor);

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline std::span<const std::byte> as_bytes(std::string_view text) {
  return {reinterpret_cast<const std::byte*>(text.data()), text.size()};
}

}  // namespace callsign::os
