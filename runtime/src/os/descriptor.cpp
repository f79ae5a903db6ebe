#include "os/descriptor.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>

namespace callsign::os {
namespace {

/// A socket message with room for attached descriptors.
struct Envelope {
  explicit Envelope(std::span<std::byte> bytes) : body{bytes.data(), bytes.size()} {
    header.msg_iov = &body;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }

  iovec body;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(max_descriptors_at_once * sizeof(int))> control{};
  msghdr header{};
};

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) {
    ::close(number_);
  }
}

void throw_errno(const std::string& action) {
  const int code = errno;
  throw std::system_error(code, std::generic_category(), "cannot " + action);
}

Pipe make_pipe() {
  std::array<int, 2> ends{};
  checked(::pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

std::pair<Descriptor, Descriptor> make_socket_pair() {
  std::array<int, 2> ends{};
  checked(::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()),
          "make a socket pair");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

void set_nonblocking(int descriptor) {
  checked(::fcntl(descriptor, F_SETFL, ::fcntl(descriptor, F_GETFL) | O_NONBLOCK),
          "set a descriptor's flags");
}

void write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(::write(descriptor, bytes.data(), bytes.size()));
    bytes.remove_prefix(static_cast<std::size_t>(checked(written, "write")));
  }
}

bool read_some(int descriptor, std::string& text) {
  std::array<char, 65536> block;
  const ssize_t count = TEMP_FAILURE_RETRY(::read(descriptor, block.data(), block.size()));
  if (count < 0 && errno != EAGAIN && errno != ECONNRESET) {
    throw_errno("read");
  }
  if (count <= 0) {
    return false;
  }
  text.append(block.data(), static_cast<std::size_t>(count));
  return true;
}

Descriptor make_event() {
  return Descriptor(checked(::eventfd(0, EFD_CLOEXEC), "make an eventfd"));
}

void signal_event(int event) { ::eventfd_write(event, 1); }

void clear_event(int event) {
  eventfd_t count = 0;
  ::eventfd_read(event, &count);
}

ssize_t send_with_descriptors(int socket, std::span<const std::byte> bytes,
                              std::span<const int> descriptors) {
  if (descriptors.empty()) {
    return TEMP_FAILURE_RETRY(::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL));
  }
  Envelope envelope({const_cast<std::byte*>(bytes.data()), bytes.size()});
  envelope.header.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
  cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(descriptors.size_bytes());
  std::memcpy(CMSG_DATA(rights), descriptors.data(), descriptors.size_bytes());
  return TEMP_FAILURE_RETRY(::sendmsg(socket, &envelope.header, MSG_NOSIGNAL));
}

ssize_t receive_with_descriptors(int socket, std::span<std::byte> bytes,
                                 std::deque<Descriptor>& descriptors) {
  Envelope envelope(bytes);
  const ssize_t count =
      TEMP_FAILURE_RETRY(::recvmsg(socket, &envelope.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC));
  if (const cmsghdr* rights = count > 0 ? CMSG_FIRSTHDR(&envelope.header) : nullptr) {
    for (std::size_t offset = 0; CMSG_LEN(offset) < rights->cmsg_len; offset += sizeof(int)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(rights) + offset, sizeof number);
      descriptors.emplace_back(number);
    }
  }
  return count;
}

bool send_descriptors(int socket, std::span<const int> descriptors) {
  return send_with_descriptors(socket, as_bytes("."), descriptors) > 0;
}

std::deque<Descriptor> receive_descriptors(int socket) {
  std::byte marker{};
  std::deque<Descriptor> descriptors;
  receive_with_descriptors(socket, {&marker, 1}, descriptors);
  return descriptors;
}

std::string path_of(int descriptor) { return "/proc/self/fd/" + std::to_string(descriptor); }

std::string path_for_children(int descriptor) {
  return "/proc/" + std::to_string(::getpid()) + "/fd/" + std::to_string(descriptor);
}

}  // namespace callsign::os
