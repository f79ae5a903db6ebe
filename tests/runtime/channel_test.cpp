#include "wire/channel.hpp"
#include "support/checks.hpp"
#include "wire/value_codec.hpp"

#include <sys/stat.h>

#include <numeric>

namespace callsign::test {
namespace {

using wire::Channel;

/// Two ends, joined by function calls.
struct Pair {
  /// Returns how many bytes went out.
  std::size_t forward() {
    std::size_t bytes = 0;
    sender.flush([&](const os::Buffer& frame, const os::Buffer& chunk) {
      ++frames;
      bytes += frame.size + chunk.size;
      CHECK(std::max(frame.size, chunk.size) <= bounds::max_frame_bytes);
      for (wire::Message& message : receiver.receive(frame.bytes(), chunk.bytes())) {
        received.push_back(std::move(message));
      }
    });
    return bytes;
  }

  void acknowledge() {
    receiver.flush([&](const os::Buffer& frame, const os::Buffer& chunk) {
      sender.receive(frame.bytes(), chunk.bytes());
    });
  }

  Channel sender{Channel::Storage::private_memory, UINT64_MAX};
  Channel receiver{Channel::Storage::segments, 64 * mebibyte};
  std::vector<wire::Message> received;
  int frames = 0;
};

Tensor counting(std::size_t count) {
  std::vector<std::int32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return Tensor::of(numbers);
}

}  // namespace

TEST_SUITE_BEGIN("runtime");

TEST_CASE("messages that have piled up leave as one frame") {
  Pair pair;
  for (std::uint32_t number = 0; number < 100; ++number) {
    pair.sender.send(wire::Cancel{{wire::TaskId{number}, number}});
  }
  pair.forward();
  CHECK(pair.frames == 1);
  REQUIRE(pair.received.size() == 100);
  CHECK(std::get<wire::Cancel>(pair.received[99]).attempt.number == 99);
}

TEST_CASE("large payloads arrive whole and in order, and never overrun the window") {
  const Value arguments =
      List{counting(5'000'001), "text", List(300, counting(5000)), counting(70'000)};
  const Value checkpoint = counting(20'000);
  Pair pair;
  pair.sender.send(wire::Call{.arguments = wire::encode_value(arguments),
                              .checkpoint = wire::encode_value(checkpoint)});
  pair.sender.send(wire::Shutdown());

  CHECK(pair.forward() <= bounds::window_bytes + bounds::max_frame_bytes);
  CHECK(pair.forward() == 0);
  CHECK(pair.received.empty());
  while (pair.sender.unsent_bytes() > 0) {
    pair.acknowledge();
    REQUIRE(pair.forward() > 0);
  }
  REQUIRE(pair.received.size() == 2);
  CHECK((wire::decode_value(std::get<wire::Call>(pair.received[0]).arguments) == arguments));
  CHECK((wire::decode_value(std::get<wire::Call>(pair.received[0]).checkpoint) == checkpoint));
}

TEST_CASE(
    "arguments that come in chunks reuse a segment, unless it is held or marked not reusable") {
  Pair pair;
  pair.receiver.reuse_segments(std::make_shared<wire::SegmentPool>());
  const auto pass = [&](const Value& arguments) {
    pair.sender.send(wire::Call{.arguments = wire::encode_value(arguments)});
    pair.forward();
    pair.acknowledge();
    wire::Payload arrived = std::get<wire::Call>(pair.received.at(0)).arguments;
    pair.received.clear();
    CHECK((wire::decode_value(arrived) == arguments));
    return arrived;
  };
  const auto file_of = [](const wire::Payload& payload) {
    struct stat status {};
    ::fstat(payload.segment(), &status);
    return status.st_ino;
  };
  const auto first = file_of(pass(counting(600'000)));
  wire::Payload held = pass(List{"other", counting(599'000)});
  CHECK(file_of(held) == first);
  CHECK(file_of(pass(counting(600'000))) != first);
  std::exchange(held, {}).mark_not_reusable();
  CHECK(file_of(pass(counting(600'000))) != first);
}

TEST_CASE("a copy that threads share out is whole, in a new segment and in a used one") {
  const auto pool = std::make_shared<wire::SegmentPool>();
  for (const std::size_t count : {9'000'001U, 8'999'003U}) {
    const Value value = List{count, counting(count), counting(5000)};
    CHECK((wire::decode_value(pool->copy(wire::encode_value(value)).value()) == value));
  }
}

TEST_CASE("heartbeats pass while the window is full, and any frame ends a silence") {
  Pair pair;
  pair.sender.send(wire::Result{.value = wire::encode_value(counting(10'000'000))});
  pair.forward();
  Duration longest_silence{0};
  for (int tick = 0; tick < 200; ++tick) {
    pair.sender.tick([&](const os::Buffer& frame, const os::Buffer& chunk) {
      pair.receiver.receive(frame.bytes(), chunk.bytes());
    });
    longest_silence =
        std::max(longest_silence, pair.receiver.tick([](const auto&, const auto&) {}));
  }
  CHECK(longest_silence == bounds::heartbeat);
  CHECK(pair.received.empty());
}

TEST_CASE("a payload over the receiver's limit is refused when it is announced") {
  Pair pair;
  pair.sender.send(
      wire::Call{.arguments = wire::encode_value(Tensor::uninitialized(DType::u8, {65 << 20}))});
  CHECK(error_of([&] { pair.forward(); }) == has("LimitExceeded", "64 MiB"));
  CHECK(pair.frames == 1);
}

TEST_CASE("a result that the driver can't hold arrives empty, and the connection goes on") {
  Pair pair;
  pair.receiver = Channel(Channel::Storage::private_memory, mebibyte);
  pair.sender.send(wire::Result{.value = wire::encode_value(counting(500'000))});
  pair.sender.send(wire::Result{.value = wire::encode_value(counting(50'000))});
  pair.forward();
  REQUIRE(pair.received.size() == 2);
  CHECK(std::get<wire::Result>(pair.received[0]).value.empty());
  CHECK((wire::decode_value(std::get<wire::Result>(pair.received[1]).value) ==
         Value(counting(50'000))));
}

TEST_SUITE_END();
}  // namespace callsign::test
