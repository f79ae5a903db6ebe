// A key holder that breaks the rules loses its connection, and nobody else notices.
#include "os/process_table.hpp"
#include "support/checks.hpp"
#include "support/raw_driver.hpp"
#include "wire/capnp.hpp"
#include "wire/value_codec.hpp"

#include <protocol.capnp.h>
#include <value.capnp.h>

namespace callsign::test {
namespace {

class Served {
 public:
  Served() = default;
  Served(const Served&) = delete;
  Served& operator=(const Served&) = delete;

  ~Served() {
    CHECK(error_of(bystander_.submit("probe.add", 1)) == "no error");
    CHECK((sanitized || os::private_memory_bytes(worker_.process().pid()) < 32 * mebibyte));
  }

  std::unique_ptr<RawDriver> dial() const {
    return std::make_unique<RawDriver>(folder_ / "lab", worker_.record().address);
  }

  /// Why the worker hangs up on a greeted driver that does this.
  std::string goodbye_after(const std::function<void(RawDriver&)>& offence) const {
    const auto driver = dial();
    driver->greet();
    offence(*driver);
    const auto goodbye = driver->next<wire::Goodbye>();
    return std::string(detail::error_name(goodbye.kind)) + ": " + goodbye.reason;
  }

 private:
  Folder folder_;
  Worker worker_{folder_ / "lab"};
  Cluster bystander_ = Cluster::connect(folder_ / "lab").options({.retries = 0});
};

std::string frame_of(const std::function<void(schema::Message::Builder)>& fill) {
  const os::Buffer frame = wire::build_message<schema::Frame>(
      kibibyte, [&](schema::Frame::Builder root) { fill(root.initMessages(1)[0]); });
  return std::string(os::as_text(frame.bytes()));
}

std::string announcing(std::uint64_t bytes) {
  return frame_of([&](auto message) { message.initCall().initArguments().setChunked(bytes); });
}

}  // namespace

TEST_SUITE_BEGIN("strangers");

TEST_CASE("versions that can't agree are both named, and overlapping ones agree") {
  const Served served;
  const auto later = served.dial();
  later->send(wire::Hello{7, 9, "from the future"});
  CHECK(later->next<wire::Goodbye>().reason ==
        has("driver speaks protocol versions 7 to 9", "worker speaks version 4"));
  const auto tolerant = served.dial();
  tolerant->send(wire::Hello{1, 9, "tolerant"});
  CHECK(tolerant->next<wire::Welcome>().version == wire::newest_protocol);
  const auto rude = served.dial();
  rude->send(wire::Shutdown());
  CHECK(rude->next<wire::Goodbye>().reason == has("must start with a Hello"));
}

TEST_CASE("malformed, oversized and unknown frames end the connection") {
  const Served served;
  const auto sending = [&](const std::string& frame, const std::string& chunk = "") {
    return served.goodbye_after([&](RawDriver& driver) { driver.send_bytes(frame, chunk); });
  };
  const std::string unknown = frame_of([](schema::Message::Builder message) {
    capnp::AnyStruct::Builder(kj::mv(message)).getDataSection()[0] = 200;
  });
  CHECK(sending("x") == has("BadMessage"));
  CHECK(sending(std::string(4096, '\xff')) == has("BadMessage"));
  CHECK(sending(std::string(bounds::max_frame_bytes + 1, '\0')) == has("the connection closed"));
  CHECK(sending(unknown) == has("unknown kind of message 200"));
  CHECK(sending(frame_of([](auto message) { message.initResult(); })) ==
        has("doesn't take this kind"));
  CHECK(sending(frame_of([](auto message) { message.initCancel(); }), "stray chunk") ==
        has("out of order"));
  CHECK(sending(announcing(1ULL << 60U)) == has("LimitExceeded", "1 EiB"));
  CHECK(served.goodbye_after([](RawDriver& driver) {
    driver.send_bytes(announcing(kibibyte * mebibyte));
    driver.send_bytes(announcing(kibibyte * mebibyte));
  }) == has("out of order"));
}

TEST_CASE("calls outside the catalog, the CPUs or the credit end the connection") {
  const Served served;
  CHECK(served.goodbye_after([](RawDriver& driver) {
    driver.send(wire::Call{.function = 9999});
  }) == has("unknown function"));
  CHECK(served.goodbye_after([](RawDriver& driver) { driver.send(wire::Call{.cpus = 2}); }) ==
        has("number of CPUs"));

  const Gate gate;
  const auto greedy = served.dial();
  const std::uint32_t function = greedy->index_of("probe.gate");
  for (std::uint64_t task = 0; task <= bounds::max_calls_per_cpu; ++task) {
    greedy->send(
        wire::Call{{wire::TaskId{task}, 0}, function, wire::encode_value(List{gate.path(), true})});
  }
  CHECK(greedy->next<wire::Goodbye>().reason == has("credit"));
}

TEST_CASE("the worker checks arguments again, and a bad value fails only its call") {
  const Served served;
  const auto driver = served.dial();
  const std::uint32_t add = driver->index_of("probe.add");
  const auto failure_for = [&](const wire::Payload& arguments) {
    driver->send(wire::Call{{}, add, arguments});
    const auto failure = driver->next<wire::Failure>();
    return std::string(detail::error_name(failure.kind)) + ": " + failure.message;
  };
  const auto built_by = [](const auto& fill) {
    return wire::Payload(wire::build_message<schema::Value>(kibibyte, fill));
  };
  CHECK(failure_for(wire::encode_value(List{"1", 2})) == has("SignatureMismatch", "argument a"));
  CHECK(failure_for(wire::encode_value(List{1})) ==
        has("SignatureMismatch", "expected 2 arguments"));
  CHECK(failure_for(wire::encode_value(1)) == has("BadMessage", "not a list"));
  CHECK(failure_for({}) == has("BadMessage"));
  CHECK(failure_for(built_by([](schema::Value::Builder value) {
          for (int level = 0; level < 20'000; ++level) {
            value = value.initList(1)[0];
          }
        })) == has("LimitExceeded", "nested"));
  CHECK(failure_for(built_by([](schema::Value::Builder value) {
          value.initTensor().setShape({1L << 40, 1L << 40});
        })) == has("LimitExceeded", "shape"));
  CHECK(failure_for(built_by([](schema::Value::Builder value) {
          value.initTensor().setShape({1L << 40});
        })) == has("BadMessage", "but it has 0"));

  driver->send(wire::Call{{}, add, wire::encode_value(List{1, 2})});
  CHECK(wire::decode_value(driver->next<wire::Result>().value) == Value(3));
}

TEST_CASE("checkpoint returns only once the driver holds the value") {
  const Served served;
  const Gate gate;
  const auto driver = served.dial();
  driver->send(wire::Call{{},
                          driver->index_of("probe.resume"),
                          wire::encode_value(List{gate.path(), "latest", false})});
  driver->send(wire::Acknowledged{driver->next<wire::Checkpoint>().attempt});
  CHECK(wire::decode_value(driver->next<wire::Checkpoint>().value) == Value("latest"));
  // A whole exchange with the worker later, the task is still waiting.
  driver->send(wire::Recall());
  driver->next<wire::RecallRefused>();
  CHECK(gate.arrivals() == 0);
  driver->send(wire::Acknowledged());
  gate.await_arrival();
  gate.open();
}

TEST_CASE("a worker digests no file for a function that takes no path") {
  const Served served;
  const auto driver = served.dial();
  const std::span<const std::byte> path = os::as_bytes("/");
  driver->send(wire::Call{.attempt = {wire::TaskId{1}, 0},
                          .function = driver->index_of("probe.add"),
                          .arguments = wire::encode_value(List(1, Bytes(path.begin(), path.end()))),
                          .cache_step = wire::CacheStep::probe});
  CHECK(driver->next<wire::Failure>().message == has("it takes no path"));
}

TEST_CASE("an observer can only ask, and a driver can't") {
  const Served served;
  const auto observer = served.dial();
  observer->send(wire::Hello{.is_observer = true});
  observer->send(wire::Question{7});
  const auto answer = observer->next<wire::Answer>();
  CHECK(answer.number == 7);
  CHECK(wire::decode_value(answer.value).at("drivers").as<int>() == 1);
  observer->send(wire::Shutdown());
  CHECK(observer->next<wire::Goodbye>().reason == "an observer may only ask questions");
  CHECK(served.goodbye_after([](RawDriver& driver) { driver.send(wire::Question()); }) ==
        has("BadMessage"));
  CHECK(served.goodbye_after([](RawDriver& driver) {
    driver.send(wire::Backlog{wire::encode_value(Bytes(mebibyte))});
  }) == has("BadMessage", "64 KiB"));
}

TEST_CASE("what an observer hears of a driver doesn't name its results") {
  const Lab lab;
  const Worker worker(lab.path);
  const Cluster cluster = lab.connect({.wait_for_worker = patience});
  const auto stored = cluster.submit("probe.marked", 1 << 20);
  stored.wait();
  const auto unserved = cluster.options({.cpus = 64}).submit("probe.add", 1);
  RawDriver observer(lab.path, worker.record().address);
  observer.send(wire::Hello{.is_observer = true});
  Value status;
  REQUIRE(eventually([&] {
    observer.send(wire::Question());
    status = wire::decode_value(observer.next<wire::Answer>().value);
    return !status.at("backlogs").as<List>().empty();
  }));
  REQUIRE(status.at("objects").as<int>() == 1);
  const auto heard = status.at("backlogs").as<std::vector<Bytes>>().at(0);
  const Value backlog = wire::decode_value(wire::Payload(os::Buffer::copy_of(heard)));
  RawDriver other(lab.path, worker.record().address);
  other.greet();
  other.send(wire::Fetch{{std::stoull(backlog.at("id").as<std::string>(), nullptr, 16), 1}});
  CHECK_FALSE(other.next<wire::Object>().found);
  unserved.cancel();
}

TEST_SUITE_END();
}  // namespace callsign::test
