#include "transport/bulk.hpp"

#include "os/host.hpp"
#include "os/signals.hpp"
#include "os/tcp.hpp"
#include "transport/bulk_stream.hpp"

#include <system_error>
#include <thread>

namespace callsign::transport {

struct BulkThreads::Thread {
  Thread() = default;
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  ~Thread() {
    loop.post([this] { is_stopped = true; });
    thread.join();
  }

  // A stream catches its own errors.
  EventLoop loop{[](const std::string& /*problem*/) {}};
  bool is_stopped = false;
  std::thread thread{[this] {
    os::block_signals_on_this_thread();
    ::pthread_setname_np(::pthread_self(), "callsign-bulk");
    while (!is_stopped) {
      loop.run_one();
    }
  }};
};

BulkThreads::BulkThreads(EventLoop& loop, std::string key)
    : owners_loop_(loop), key_(std::move(key)) {}

BulkThreads::~BulkThreads() = default;

EventLoop& BulkThreads::next() {
  // Each can fill about 15 Gbit/s.
  constexpr std::uint32_t most_threads = 4;
  const std::size_t place = links_made_ % std::min(os::available_cpus(), most_threads);
  if (place >= threads_.size()) {
    threads_.push_back(std::make_unique<Thread>());
  }
  ++links_made_;
  return threads_[std::min(place, threads_.size() - 1)]->loop;
}

BulkLink::BulkLink(BulkThreads& threads, os::Descriptor socket, const std::string& token,
                   Callbacks callbacks)
    : thread_(threads.next()), callbacks_(std::make_shared<Callbacks>(std::move(callbacks))) {
  const auto tell = [post = threads.owners_loop_.poster(),
                     weak = std::weak_ptr(callbacks_)](auto news) {
    post([weak, news = std::move(news)] {
      if (const auto owner = weak.lock()) {
        // A copy, since the callback that runs may replace them.
        news(Callbacks(*owner));
      }
    });
  };
  stream_ = std::make_shared<BulkStream>(thread_, std::move(socket), tell);
  thread_.post([stream = stream_, key = threads.key_, token] { stream->start(key, token); });
}

BulkLink::BulkLink(BulkThreads& threads, const Address& address, const std::string& token,
                   const wire::Landing::Site& site, Callbacks callbacks)
    : BulkLink(threads, os::dial_tcp(address.host, address.port), token, std::move(callbacks)) {
  thread_.post([stream = stream_, site] { stream->receive_into(site); });
}

BulkLink::BulkLink(BulkThreads& threads, os::Descriptor socket, Callbacks callbacks)
    : BulkLink(threads, std::move(socket), "", std::move(callbacks)) {}

BulkLink::~BulkLink() {
  thread_.post([stream = std::move(stream_)] { stream->close(); });
}

void BulkLink::accept(const wire::Landing::Site& site, Callbacks callbacks) {
  *callbacks_ = std::move(callbacks);
  thread_.post([stream = stream_, site] {
    stream->send({});
    stream->receive_into(site);
  });
}

void BulkLink::send(wire::BulkPayload payload) {
  thread_.post([stream = stream_, payload = std::move(payload)]() mutable {
    stream->send(std::move(payload));
  });
}

BulkListener::BulkListener(EventLoop& loop, BulkThreads& threads, const Address& address,
                           Accept accept)
    : threads_(threads),
      accept_(std::move(accept)),
      socket_(os::listen_tcp(address.host, address.port)),
      loop_(loop) {
  tick();
}

std::uint16_t BulkListener::port() const { return os::local_port(socket_.get()); }

void BulkListener::take_connection() try {
  os::Descriptor socket = os::accept_tcp(socket_.get());
  if (!socket) {
    return;
  }
  if (strangers_.size() >= bounds::max_bulk_handshakes) {
    strangers_.pop_front();
  }
  std::list<Stranger> added(1);
  const auto stranger = added.begin();
  const auto opened = [this, stranger](const std::string& token) {
    std::unique_ptr<BulkLink> link = std::move(stranger->link);
    strangers_.erase(stranger);
    accept_(token, std::move(link));
  };
  stranger->link = std::make_unique<BulkLink>(
      threads_, std::move(socket),
      BulkLink::Callbacks{opened, [this, stranger] { strangers_.erase(stranger); }});
  strangers_.splice(strangers_.end(), added);
} catch (const std::system_error&) {
  // The connection stays in the queue, which would keep the loop spinning.
  readable_.reset();
}

void BulkListener::tick() {
  constexpr std::chrono::seconds handshake_time{10};
  strangers_.remove_if(
      [&](Stranger& stranger) { return (stranger.age += bounds::tick) > handshake_time; });
  try {
    readable_ =
        readable_ ? readable_ : loop_.when_readable(socket_.get(), [this] { take_connection(); });
  } catch (const std::system_error&) {
    // The next tick tries again.
  }
}

}  // namespace callsign::transport
