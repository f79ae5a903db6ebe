#include "transport/local_socket.hpp"

#include "os/host.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace callsign::transport {
namespace {

struct Header {
  std::uint32_t frame_bytes;
  std::uint32_t has_segment;
};

struct Place {
  explicit Place(const std::string& name)
      : size(static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 +
                                    name.copy(address.sun_path + 1, sizeof address.sun_path - 1))) {
  }

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{AF_UNIX, {}};
  socklen_t size;
};

os::Descriptor make_socket() {
  return os::Descriptor(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

bool peer_is_this_user(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == ::geteuid();
}

}  // namespace

class LocalSocket::State {
 public:
  State(EventLoop& loop, os::Descriptor socket, Receive receive, std::function<void()> ended)
      : loop_(loop),
        socket_(std::move(socket)),
        receive_(std::move(receive)),
        ended_(std::move(ended)) {}

  static void start(const std::shared_ptr<State>& state, EventLoop::Waiter waiter) {
    state->readable_ = state->loop_.when_readable(
        state->socket_.get(),
        [weak = std::weak_ptr(state)] {
          // Keeps the state alive even if a callback destroys its LocalSocket.
          if (const auto self = weak.lock()) {
            self->read();
          }
        },
        waiter);
  }

  int descriptor() const { return socket_.get(); }

  void close() {
    readable_.reset();
    writable_.reset();
    // A forked child may have a copy of the descriptor.
    ::shutdown(socket_.get(), SHUT_RDWR);
  }

  void send(const os::Buffer& frame, const wire::Payload& attached) {
    const Header header{static_cast<std::uint32_t>(frame.size), attached.segment() >= 0 ? 1U : 0U};
    std::shared_ptr<std::byte> bytes = os::allocate(sizeof header + frame.size);
    std::memcpy(bytes.get(), &header, sizeof header);
    std::memcpy(bytes.get() + sizeof header, frame.data.get(), frame.size);
    unsent_.push_back({{std::move(bytes), sizeof header + frame.size}, attached});
    if (!writable_) {
      write();
    }
  }

 private:
  struct Unsent {
    os::Buffer bytes;
    wire::Payload attached;
  };

  void write() {
    while (!unsent_.empty()) {
      Unsent& next = unsent_.front();
      const int segment = next.attached.segment();
      const ssize_t count = os::send_with_descriptors(socket_.get(), next.bytes.bytes(),
                                                      {&segment, segment >= 0 ? 1U : 0U});
      if (count < 0) {
        return wait_to_write(errno);
      }
      const auto sent = static_cast<std::size_t>(count);
      next = {next.bytes.slice(sent, next.bytes.size - sent), {}};
      if (next.bytes.size == 0) {
        unsent_.pop_front();
      }
    }
    writable_.reset();
  }

  void wait_to_write(int error) {
    if (error == EAGAIN) {
      writable_ = loop_.when_writable(socket_.get(), [this] { write(); });
    } else if (error == ETOOMANYREFS || error == ENOBUFS || error == ENOMEM) {
      writable_ = loop_.every(bounds::tick, [this] { write(); });
    } else {
      // The peer is gone. `read` reports that, after delivering the peer's last frames.
      unsent_.clear();
      writable_.reset();
    }
  }

  void read() {
    constexpr std::size_t read_bytes = 128 * kibibyte;
    received_.resize(std::max(received_.size(), filled_ + read_bytes));
    const ssize_t count = os::receive_with_descriptors(
        socket_.get(), std::span(received_).subspan(filled_), segments_);
    if (count < 0 && errno == EAGAIN) {
      return;
    }
    filled_ += static_cast<std::size_t>(std::max<ssize_t>(count, 0));
    if ((!deliver() || count <= 0) && readable_) {
      close();
      ended_();
    }
  }

  /// Returns false if the peer breaks the framing.
  bool deliver() {
    std::size_t start = 0;
    for (Header header{}; readable_ && filled_ - start >= sizeof header;) {
      std::memcpy(&header, &received_[start], sizeof header);
      if (header.frame_bytes > bounds::max_frame_bytes ||
          (header.has_segment != 0 && segments_.empty())) {
        return false;
      }
      if (filled_ - start < sizeof header + header.frame_bytes) {
        break;
      }
      os::Descriptor segment;
      if (header.has_segment != 0) {
        segment = std::move(segments_.front());
        segments_.pop_front();
      }
      start += sizeof header + header.frame_bytes;
      receive_({received_.data() + start - header.frame_bytes, header.frame_bytes},
               std::move(segment));
    }
    std::memmove(received_.data(), received_.data() + start, filled_ - start);
    filled_ -= start;
    return segments_.size() <= 1;
  }

  EventLoop& loop_;
  os::Descriptor socket_;
  Receive receive_;
  std::function<void()> ended_;
  EventLoop::Subscription readable_;
  EventLoop::Subscription writable_;
  std::deque<Unsent> unsent_;
  std::vector<std::byte> received_;
  std::size_t filled_ = 0;
  std::deque<os::Descriptor> segments_;
};

os::Descriptor LocalSocket::connect(const std::string& name) {
  if (os::environment("CALLSIGN_TRANSPORT") == "tcp") {
    return {};
  }
  os::Descriptor socket = make_socket();
  const Place place(name);
  const bool connected =
      ::connect(socket.get(), place.get(), place.size) == 0 && peer_is_this_user(socket.get());
  return connected ? std::move(socket) : os::Descriptor();
}

LocalSocket::LocalSocket(EventLoop& loop, os::Descriptor connected, Receive receive,
                         std::function<void()> ended, EventLoop::Waiter waiter)
    : state_(std::make_shared<State>(loop, std::move(connected), std::move(receive),
                                     std::move(ended))) {
  State::start(state_, waiter);
}

LocalSocket::~LocalSocket() { state_->close(); }

int LocalSocket::descriptor() const { return state_->descriptor(); }

void LocalSocket::send(const os::Buffer& frame, const wire::Payload& attached) {
  state_->send(frame, attached);
}

LocalListener::LocalListener(EventLoop& loop, const std::string& name,
                             std::function<void(os::Descriptor)> accept)
    : socket_(make_socket()) {
  const Place place(name);
  os::checked(::bind(socket_.get(), place.get(), place.size), "bind a local socket");
  os::checked(::listen(socket_.get(), SOMAXCONN), "listen on a local socket");
  readable_ = loop.when_readable(socket_.get(), [this, accept = std::move(accept)] {
    os::Descriptor connected(
        ::accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (connected && peer_is_this_user(connected.get())) {
      accept(std::move(connected));
    }
  });
}

}  // namespace callsign::transport
