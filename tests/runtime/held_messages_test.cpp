#include "wire/held_messages.hpp"
#include "support/checks.hpp"
#include "wire/rows.hpp"
#include "wire/value_codec.hpp"

namespace callsign::test {
namespace {

constexpr wire::Attempt first_task{wire::TaskId{1}};
constexpr wire::Attempt second_task{wire::TaskId{2}};
constexpr wire::ObjectName first_name{0, 1};
constexpr wire::ObjectName second_name{0, 2};

/// Whether `later` is delivered while `earlier` waits for its payload. Both must come in the end.
bool overtakes(wire::Message later, wire::Message earlier) {
  const wire::Payload payload = wire::encode_value("large");
  wire::HeldMessages held;
  std::vector<wire::Message> ready;
  held.add(std::move(earlier), {payload.size()}, ready);
  held.add(std::move(later), {}, ready);
  const bool has_overtaken = !ready.empty();
  held.add(payload, payload.size(), ready);
  CHECK(ready.size() == 2);
  CHECK(held.empty());
  return has_overtaken;
}

}  // namespace

TEST_SUITE_BEGIN("runtime");

TEST_CASE("a message passes a large one only if their order can't matter") {
  const wire::Call call{.attempt = first_task, .stored = {first_name}};
  CHECK(overtakes(wire::Call{.attempt = second_task}, call));
  CHECK(overtakes(wire::Cancel{second_task}, call));
  CHECK(overtakes(wire::Release{second_name}, call));
  CHECK(!overtakes(wire::Cancel{first_task}, call));
  CHECK(!overtakes(wire::Release{first_name}, call));
  CHECK(!overtakes(wire::Shutdown{}, call));
  CHECK(!overtakes(wire::Call{.attempt = second_task},
                   wire::Call{.attempt = first_task, .actor = wire::TaskId{9}}));

  const wire::Object object{first_name, {}};
  CHECK(overtakes(wire::Result{second_task, {}, {}}, object));
  CHECK(!overtakes(wire::Release{first_name}, object));
  CHECK(!overtakes(wire::Object{second_name, {}}, object));
  CHECK(!overtakes(wire::Goodbye{ErrorKind::worker_lost, "", true}, object));
  CHECK(!overtakes(wire::Result{second_task, {}, {}}, wire::Result{first_task, {}, {}}));
}

TEST_CASE("a bulk payload may come before its message, but must be of the size announced") {
  const wire::Payload payload = wire::encode_value("large");
  wire::HeldMessages held;
  std::vector<wire::Message> ready;
  held.add(payload, payload.size(), ready);
  held.add(wire::Call{.attempt = first_task}, {0, payload.size()}, ready);
  REQUIRE(ready.size() == 1);
  CHECK(wire::decode_value(std::get<wire::Call>(ready[0]).checkpoint) == Value("large"));
  held.add(payload, payload.size(), ready);
  CHECK_THROWS_AS(held.add(wire::Object{first_name, {}}, {payload.size() + 1}, ready), BadMessage);
}

TEST_CASE("rows that lie end to end are told apart, and a short run is refused") {
  // The second is of several segments.
  const wire::Payload one = wire::encode_value(List{1});
  const wire::Payload other = wire::encode_value(List(40, "some text"));
  REQUIRE(wire::can_be_packed(other));
  const os::Buffer rows = wire::Payload(one.piece(0), {other.piece(0), one.piece(0)}).contiguous();
  CHECK(wire::bytes_of_rows(rows.bytes(), 2) == one.size() + other.size());
  CHECK(wire::bytes_of_rows(rows.bytes(), 3) == rows.size);
  CHECK_THROWS_AS(wire::bytes_of_rows(rows.bytes(), 4), BadMessage);
  CHECK_THROWS_AS(wire::bytes_of_rows(rows.bytes().first(rows.size - 1), 3), BadMessage);
}

TEST_SUITE_END();
}  // namespace callsign::test
