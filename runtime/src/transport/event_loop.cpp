#include "transport/event_loop.hpp"

#include "os/descriptor.hpp"

#include <fcntl.h>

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
  /// Each handler starts with this.
  void begin_turn() { turn = EventLoop::Turn(mutex); }

  std::mutex mutex;
  EventLoop::Turn turn;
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
      self->loop_.begin_turn();
      if (!self->stopped_) {
        self->callback_();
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

/// Waits on a copy, so that the number in the loop's books is closed here, and not by whichever of
/// ZeroMQ's threads closes the original.
template <asio::posix::stream_descriptor::wait_type Condition>
struct Ready {
  Ready(asio::io_context& io, int number)
      : copy(os::checked(::fcntl(number, F_DUPFD_CLOEXEC, 0), "copy a descriptor")),
        descriptor(io, copy.get()) {}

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

}  // namespace

struct EventLoop::Context : Loop {};

EventLoop::EventLoop() : context_(std::make_unique<Context>()) {}

EventLoop::~EventLoop() = default;

EventLoop::Subscription EventLoop::when_readable(int descriptor, Callback callback) {
  return Repeater<Ready<asio::posix::stream_descriptor::wait_read>>::start(*context_, descriptor,
                                                                           std::move(callback));
}

EventLoop::Subscription EventLoop::when_writable(int descriptor, Callback callback) {
  return Repeater<Ready<asio::posix::stream_descriptor::wait_write>>::start(*context_, descriptor,
                                                                            std::move(callback));
}

EventLoop::Subscription EventLoop::every(Duration interval, Callback callback) {
  return Repeater<Interval>::start(*context_, interval, std::move(callback));
}

EventLoop::Subscription EventLoop::on_signals(const std::vector<int>& signals, Callback callback) {
  return Repeater<Signals>::start(*context_, signals, std::move(callback));
}

EventLoop::Turn EventLoop::run_one() {
  context_->io.run_one();
  // Asio also counts news of a descriptor that nothing waits for.
  return context_->turn ? std::move(context_->turn) : Turn(context_->mutex);
}

void EventLoop::post(Callback callback) {
  asio::post(context_->io, [this, callback = std::move(callback)] {
    context_->begin_turn();
    callback();
  });
}

EventLoop::Turn EventLoop::try_turn() { return {context_->mutex, std::try_to_lock}; }

}  // namespace callsign::transport
