// A ring's ends are two processes, and ThreadSanitizer sees only one. Here they are two threads.
#include "link/records.hpp"
#include "support/checks.hpp"

#include <future>

namespace callsign::test {
namespace {

using worker::Order;

/// A ring whose ends sleep and wake each other as a node and its executor do.
class SleepingRing {
 public:
  /// Waits for room, has `fill` write the record, and returns its position.
  std::uint64_t write(std::size_t size, const std::function<void(std::byte*)>& fill) {
    std::byte* record = writer_.reserve(size);
    while (record == nullptr) {
      writer_.ask_to_be_woken();
      record = writer_.reserve(size);
      if (record == nullptr) {
        sleep_on(has_room_);
      }
    }
    fill(record);
    const std::uint64_t position = writer_.commit();
    if (writer_.take_sleeping_reader()) {
      os::signal_event(has_record_.get());
    }
    return position;
  }

  std::byte* unreleased(std::uint64_t position) const { return writer_.unreleased(position); }

  /// Waits for a record, and releases it once `use` has returned.
  void read(const std::function<void(std::span<std::byte>)>& use) {
    while (reader_.peek().empty()) {
      if (reader_.ask_to_be_woken()) {
        sleep_on(has_record_);
      }
    }
    use(reader_.peek());
    reader_.release();
    if (reader_.take_sleeping_writer()) {
      os::signal_event(has_room_.get());
    }
  }

 private:
  static void sleep_on(const os::Descriptor& event) {
    if (!os::wait_readable(event.get(), Clock::now() + patience)) {
      throw std::runtime_error("a wake-up was lost");
    }
    os::clear_event(event.get());
  }

  std::unique_ptr<worker::Ring> ring_ = std::make_unique<worker::Ring>();
  worker::RingWriter writer_{*ring_};
  worker::RingReader reader_{*ring_};
  os::Descriptor has_record_ = os::make_event();
  os::Descriptor has_room_ = os::make_event();
};

}  // namespace

TEST_SUITE_BEGIN("rings");

TEST_CASE("records of every size arrive whole and in order, while the ring fills and wraps") {
  constexpr std::size_t count = 20'000;
  const auto text_of = [](std::size_t number) {
    return std::string(1 + number * 7919 % (number % 50 == 0 ? 100'000 : 300),
                       static_cast<char>(number % 127));
  };
  SleepingRing ring;
  std::future<void> writing = std::async(std::launch::async, [&] {
    for (std::size_t number = 0; number < count; ++number) {
      const std::string text = text_of(number);
      ring.write(text.size(), [&](std::byte* record) {
        text.copy(reinterpret_cast<char*>(record), text.size());
      });
    }
  });
  std::size_t right = 0;
  for (std::size_t number = 0; number < count; ++number) {
    ring.read([&](auto record) { right += os::as_text(record) == text_of(number) ? 1 : 0; });
  }
  writing.get();
  CHECK(right == count);
}

TEST_CASE("an order is either started or revoked, never both") {
  constexpr std::uint32_t count = 50'000;
  const auto change = [](std::byte* record, Order::State state) {
    auto expected = Order::State::queued;
    return reinterpret_cast<Order*>(record)->state.compare_exchange_strong(expected, state);
  };
  SleepingRing ring;
  std::vector<bool> started(count);
  std::future<void> executor = std::async(std::launch::async, [&] {
    for (std::uint32_t number = 0; number < count; ++number) {
      ring.read([&](std::span<std::byte> record) {
        started.at(reinterpret_cast<Order*>(record.data())->function) =
            change(record.data(), Order::State::started);
      });
    }
  });
  std::vector<bool> revoked(count);
  for (std::uint32_t number = 0; number < count; ++number) {
    const std::uint64_t position = ring.write(
        sizeof(Order), [&](std::byte* record) { new (record) Order{.function = number}; });
    std::byte* record = number % 2 == 0 ? ring.unreleased(position) : nullptr;
    revoked[number] = record != nullptr && change(record, Order::State::revoked);
  }
  executor.get();
  revoked.flip();
  CHECK(started == revoked);
}

TEST_SUITE_END();
}  // namespace callsign::test
