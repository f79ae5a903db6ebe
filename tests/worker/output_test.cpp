#include "node/output_pipe.hpp"
#include "node/output_relay.hpp"
#include "support/checks.hpp"

namespace callsign::test {
namespace {

class Terminal {
 public:
  /// Returns the lines that this completes.
  std::string write(std::string_view text) {
    os::write_all(ends_.writer.get(), text);
    pipe.read_all();
    return std::exchange(shown_, {});
  }

 private:
  os::Pipe ends_ = os::make_pipe();
  std::string shown_;

 public:
  worker::OutputPipe pipe{std::move(ends_.reader), [this](auto lines) { shown_ += lines; }};
};

}  // namespace

TEST_SUITE_BEGIN("output");

TEST_CASE("output is cut into the lines that a terminal would show") {
  Terminal terminal;
  CHECK(terminal.write("one\n\ntw") == "one\n\n");
  CHECK(terminal.write("o\r") == "");
  CHECK(terminal.write("\n10%\r50%\r100%\n") == "two\n100%\n");
  CHECK(terminal.write("\x1b[1;3") == "");
  CHECK(terminal.write("1mred\x1b[0m 1\b2 \xff\xc3") == "");
  CHECK(terminal.write("\xa9\n") == "red 2 \xef\xbf\xbdé\n");
}

TEST_CASE("a long line is cut between characters, and an unfinished one is shown in time") {
  Terminal terminal;
  const std::string full(bounds::max_output_line_bytes - 1, 'x');
  CHECK(terminal.write(full + "éy\n") == full + "é\ny\n");
  terminal.write("working");
  for (int ticks = 0; ticks < 40; ++ticks) {
    terminal.pipe.tick();
  }
  CHECK(terminal.write("\n") == "working\n");
  terminal.write("last");
  CHECK(terminal.pipe.take_tail().ends_with("working\nlast"));
  CHECK(terminal.write("\n") == "last\n\n");
}

TEST_CASE("a driver gets a burst of output, then a steady share, and a count of the rest") {
  std::string sent;
  worker::OutputRelay relay("h", [&](auto /*driver*/, wire::Message&& message) {
    sent += std::get<wire::Printed>(message).lines;
  });
  const worker::DriverId driver{1};
  relay.relay(driver, "f", "unwanted\n");
  CHECK(sent.empty());
  relay.subscribe(driver);
  const std::string line = std::string(1014, '.') + "\n";
  for (int count = 0; count < 1100; ++count) {
    relay.relay(driver, "f", line);
  }
  CHECK(std::count(sent.begin(), sent.end(), '\n') == 1025);
  CHECK(sent.ends_with("[f on h] " + line +
                       "[h] tasks print more than 32 KiB a second, so lines are left out\n"));
  sent.clear();
  for (int ticks = 0; ticks < 21; ++ticks) {
    relay.tick();
  }
  relay.relay(driver, "f", "again\n");
  const std::string marked = "[f on h] " + line;
  CHECK(sent == "[h] left out 72 lines\n" + marked + marked + marked + marked + "[f on h] again\n");

  // The end of a task's output doesn't wait, but that is so only once a second.
  for (const bool is_shown : {true, false}) {
    for (int count = 0; count < 100; ++count) {
      relay.relay(driver, "f", line);
    }
    relay.relay(driver, "f", "the end\n");
    relay.task_ends(driver);
    CHECK(sent.ends_with("[f on h] the end\n") == is_shown);
  }
}

TEST_SUITE_END();
}  // namespace callsign::test
