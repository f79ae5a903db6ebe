#include "simulation/world.hpp"

#include <cstring>
#include <numeric>

namespace callsign::simulation {
namespace {

/// The segment table of a message of one word.
constexpr std::uint64_t row_header = std::uint64_t{1} << 32U;

/// The attempt or the object that a message is about, as a number.
std::uint64_t subject_of(const wire::Message& message) {
  return std::visit(
      [](const auto& fields) -> std::uint64_t {
        if constexpr (requires { fields.attempt.task; }) {
          return static_cast<std::uint64_t>(fields.attempt.task) << 16U | fields.attempt.number;
        } else if constexpr (requires { fields.name.low; }) {
          return fields.name.low;
        } else {
          return 0;
        }
      },
      message);
}

}  // namespace

wire::Payload payload_of(std::uint64_t number, std::size_t bytes) {
  const os::Buffer buffer = os::Buffer::copy_of(std::as_bytes(std::span(&number, 1)));
  if (bytes <= sizeof number) {
    return wire::Payload({buffer.data, bytes});
  }
  // Large ones overlap in a table of all numbers, so that they can be read and yet cost nothing.
  constexpr std::size_t table_size = 1U << 20U;
  static const std::vector<std::uint64_t> table = [] {
    std::vector<std::uint64_t> numbers(table_size);
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
  }();
  require(number + bytes / sizeof number < table_size, "the simulator's table is too small");
  return wire::Payload({{buffer.data, reinterpret_cast<const std::byte*>(&table[number])}, bytes});
}

wire::Payload rows_of(std::uint64_t first, std::uint32_t count) {
  std::vector<std::uint64_t> words;
  for (std::uint64_t number = first; number < first + count; ++number) {
    words.insert(words.end(), {row_header, number});
  }
  return wire::Payload(os::Buffer::copy_of(std::as_bytes(std::span(words))));
}

std::uint64_t number_in(const wire::Payload& payload) {
  std::uint64_t number = 0;
  if (!payload.empty()) {
    std::memcpy(&number, payload.piece(0).data.get(), sizeof number);
  }
  if (number == row_header) {
    std::memcpy(&number, payload.piece(0).data.get() + sizeof number, sizeof number);
  }
  return number;
}

Link::Link(World& world, Driver& dialer, Worker& listener, std::uint64_t id)
    : driver(dialer),
      worker(listener),
      number(id),
      world_(world),
      latency_(world.time.between(20us, world.longest_latency)) {}

void Link::send(End to, wire::Message message) {
  Timeline& time = world_.time;
  for (const std::uint64_t part :
       {static_cast<std::uint64_t>(time.now().time_since_epoch().count()), 2 * number + to,
        std::uint64_t{message.index()}, subject_of(message)}) {
    world_.trace = (world_.trace ^ part) * 0x100000001b3U;
  }
  const bool repeatable = std::holds_alternative<wire::Result>(message) ||
                          std::holds_alternative<wire::Failure>(message);
  if (repeatable && world_.erratic && time.one_in(10)) {
    time.after(time.between(100us, 200ms),
               [self = shared_from_this(), message] { self->send(at_driver, message); });
  }
  last_arrival_[to] = std::max(last_arrival_[to], std::max(time.now(), stalled_until_) +
                                                      time.between(latency_, 2 * latency_));
  time.at(last_arrival_[to],
          [self = shared_from_this(), to, lost = broken_, message = std::move(message)]() mutable {
            if (lost || !self->open_[to]) {
              return;
            }
            if (to == at_driver) {
              self->driver.receive(*self, std::move(message));
            } else {
              self->worker.receive(*self, std::move(message));
            }
          });
}

void Link::stall(Duration length) {
  stalled_until_ = std::max(stalled_until_, world_.time.now() + length);
  if (length > silence_limit) {
    for (const End end : {at_driver, at_worker}) {
      world_.time.after(world_.time.between(silence_limit / 2, silence_limit),
                        [self = shared_from_this(), end] { self->close(end); });
    }
  }
}

void Link::hang_up(End to, bool drained) {
  const bool farewell_arrives = !std::exchange(broken_, true) && drained;
  open_[to == at_driver ? at_worker : at_driver] = false;
  world_.time.at(
      std::max(last_arrival_[to], world_.time.now() + latency_),
      [self = shared_from_this(), to, farewell_arrives] { self->close(to, farewell_arrives); });
}

void Link::close(End end, bool drained) {
  if (!std::exchange(open_[end], false)) {
    return;
  }
  broken_ = true;
  if (end == at_driver) {
    driver.link_closed(*this, drained);
  } else {
    worker.link_closed(*this);
  }
}

bool Link::healthy() const { return !broken_ && stalled_until_ < world_.time.now(); }

}  // namespace callsign::simulation
