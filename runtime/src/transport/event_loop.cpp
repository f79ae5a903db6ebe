#include "transport/event_loop.hpp"

#include "os/descriptor.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <unordered_map>
#include <utility>  // Boost 1.74 uses std::exchange without including it.

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

namespace callsign::transport {
namespace {

namespace asio = boost::asio;

struct Loop {
  /// Every handler calls this first.
  void take_lock() { held = EventLoop::Lock(mutex); }

  void call(const EventLoop::Callback& callback) const {
    try {
      callback();
    } catch (const std::exception& error) {
      failed(error.what());
    }
  }

  EventLoop::Failed failed;
  std::mutex mutex;
  EventLoop::Lock held;
  asio::io_context io{1};
  asio::executor_work_guard<asio::io_context::executor_type> work{io.get_executor()};
};

/// Calls back each time that `Source::wait` completes, for as long as its subscription lives.
template <class Source>
class Repeater : public std::enable_shared_from_this<Repeater<Source>> {
 public:
  template <class Setting>
  static EventLoop::Subscription start(Loop& loop, const Setting& setting,
                                       EventLoop::Callback callback) {
    auto repeater = std::make_shared<Repeater>(loop, setting, std::move(callback));
    repeater->arm();
    return {repeater.get(), [repeater](void* /*unused*/) {
              repeater->stopped_ = true;
              repeater->source_.stop();
            }};
  }

  template <class Setting>
  Repeater(Loop& loop, const Setting& setting, EventLoop::Callback callback)
      : loop_(loop), source_(loop.io, setting), callback_(std::move(callback)) {}

 private:
  void arm() {
    source_.wait([self = this->shared_from_this()](const auto&... /*outcome*/) {
      self->loop_.take_lock();
      if (!self->stopped_) {
        self->loop_.call(self->callback_);
      }
      if (!self->stopped_) {
        self->arm();
      }
    });
  }

  Loop& loop_;
  Source source_;
  EventLoop::Callback callback_;
  bool stopped_ = false;
};

/// Waits on a duplicate of the descriptor, so that the number registered with Asio is closed here,
/// and not by whichever ZeroMQ thread closes the original.
template <asio::posix::stream_descriptor::wait_type Condition>
struct Ready {
  Ready(asio::io_context& io, int number)
      : copy(os::checked(::fcntl(number, F_DUPFD_CLOEXEC, 0), "copy a descriptor")),
        descriptor(io, copy.get()) {}
  /// For a descriptor that outlives the subscription, and so needs no duplicate.
  Ready(asio::io_context& io, const os::Descriptor& lasting) : descriptor(io, lasting.get()) {}

  template <class Handler>
  void wait(Handler handler) {
    descriptor.async_wait(Condition, std::move(handler));
  }
  void stop() {
    descriptor.release();
    copy = {};
  }

  os::Descriptor copy;
  asio::posix::stream_descriptor descriptor;
};

using Readable = Ready<asio::posix::stream_descriptor::wait_read>;

struct Interval {
  Interval(asio::io_context& io, Duration length) : timer(io), interval(length) {}

  template <class Handler>
  void wait(Handler handler) {
    timer.expires_after(interval);
    timer.async_wait(std::move(handler));
  }
  void stop() { timer.cancel(); }

  asio::steady_timer timer;
  Duration interval;
};

struct Signals {
  Signals(asio::io_context& io, const std::vector<int>& numbers) : signals(io) {
    for (const int number : numbers) {
      signals.add(number);
    }
  }

  template <class Handler>
  void wait(Handler handler) {
    signals.async_wait(std::move(handler));
  }
  void stop() { signals.cancel(); }

  asio::signal_set signals;
};

/// The loop waits on an epoll instance that holds only this descriptor, so another thread can mask
/// it there. Asio itself can't stop watching a descriptor without waking the loop.
struct InlinePollable {
  void let_loop_see(int operation, bool sees) const {
    // A hang-up can't be masked, but it can be reported only once.
    epoll_event event{sees ? EPOLLIN : EPOLLONESHOT, {}};
    // Not epoll_ctl(), which ThreadSanitizer records as a use of the descriptor. It never sees
    // ZeroMQ close one, and so would report a race with whatever gets that number next.
    os::checked(::syscall(SYS_epoll_ctl, epoll.get(), operation, descriptor, &event),
                "watch a descriptor");
  }

  int descriptor;
  EventLoop::Callback callback;
  os::Descriptor epoll{os::checked(::epoll_create1(EPOLL_CLOEXEC), "watch a descriptor")};
  EventLoop::Subscription readable{};
  bool is_polled_inline = false;
};

}  // namespace

struct EventLoop::Context : Loop {
  struct Life {
    std::mutex mutex;
    bool has_ended = false;
  };

  std::shared_ptr<Life> life = std::make_shared<Life>();
  std::unordered_map<int, std::shared_ptr<InlinePollable>> inline_pollables;
  os::Descriptor inline_poll_end = os::make_event();
};

EventLoop::EventLoop(Failed failed) : context_(std::make_unique<Context>()) {
  context_->failed = std::move(failed);
}

EventLoop::~EventLoop() {
  const std::lock_guard lock(context_->life->mutex);
  context_->life->has_ended = true;
}

EventLoop::Subscription EventLoop::when_writable(int descriptor, Callback callback) {
  return Repeater<Ready<asio::posix::stream_descriptor::wait_write>>::start(*context_, descriptor,
                                                                            std::move(callback));
}

EventLoop::Subscription EventLoop::when_readable(int descriptor, Callback callback, Waiter waiter) {
  if (waiter == Waiter::loop) {
    return Repeater<Readable>::start(*context_, descriptor, std::move(callback));
  }
  const auto watched =
      std::make_shared<InlinePollable>(InlinePollable{descriptor, std::move(callback)});
  watched->let_loop_see(EPOLL_CTL_ADD, true);
  watched->readable = Repeater<Readable>::start(*context_, watched->epoll, [watched] {
    if (!watched->is_polled_inline) {
      watched->callback();
    }
  });
  context_->inline_pollables[descriptor] = watched;
  return {watched.get(), [this, watched](void* /*unused*/) {
            watched->readable.reset();
            context_->inline_pollables.erase(watched->descriptor);
            if (watched->is_polled_inline) {
              end_inline_poll();
            }
          }};
}

void EventLoop::poll_inline(Lock& held, int descriptor, std::optional<Duration> limit) {
  const auto found = context_->inline_pollables.find(descriptor);
  if (found == context_->inline_pollables.end()) {
    return;
  }
  const std::shared_ptr<InlinePollable> watched = found->second;
  watched->let_loop_see(EPOLL_CTL_MOD, false);
  watched->is_polled_inline = true;
  held.unlock();
  std::array<pollfd, 2> news{
      {{descriptor, POLLIN, 0}, {context_->inline_poll_end.get(), POLLIN, 0}}};
  const std::int64_t nanos = std::chrono::nanoseconds(limit.value_or(Duration())).count();
  const timespec patience{nanos / std::nano::den, nanos % std::nano::den};
  ::ppoll(news.data(), news.size(), limit ? &patience : nullptr, nullptr);
  held.lock();
  watched->is_polled_inline = false;
  if (news[1].revents != 0) {
    os::clear_event(context_->inline_poll_end.get());
  }
  if (watched->readable && news[0].revents != 0) {
    context_->call(watched->callback);
  }
  if (watched->readable) {
    watched->let_loop_see(EPOLL_CTL_MOD, true);
  }
}

void EventLoop::end_inline_poll() { os::signal_event(context_->inline_poll_end.get()); }

EventLoop::Subscription EventLoop::every(Duration interval, Callback callback) {
  return Repeater<Interval>::start(*context_, interval, std::move(callback));
}

EventLoop::Subscription EventLoop::on_signals(const std::vector<int>& signals, Callback callback) {
  return Repeater<Signals>::start(*context_, signals, std::move(callback));
}

EventLoop::Lock EventLoop::run_one() {
  context_->io.run_one();
  // io.run_one() may also return for a descriptor that has no handler, so the lock may not be held.
  return context_->held ? std::move(context_->held) : Lock(context_->mutex);
}

void EventLoop::post(Callback callback) {
  asio::post(context_->io, [this, callback = std::move(callback)] {
    context_->take_lock();
    context_->call(callback);
  });
}

EventLoop::Poster EventLoop::poster() {
  return [this, life = context_->life](Callback callback) {
    const std::lock_guard lock(life->mutex);
    if (!life->has_ended) {
      post(std::move(callback));
    }
  };
}

EventLoop::Lock EventLoop::try_lock() { return {context_->mutex, std::try_to_lock}; }

}  // namespace callsign::transport
