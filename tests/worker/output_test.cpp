#include "driver/client/src/output_limit.hpp"
#include "support/checks.hpp"
#include "worker/node/src/output_pipe.hpp"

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

TEST_CASE("a driver shows a burst of output, then a steady share, and a count of the rest") {
  driver::OutputLimit limit("h", "the.log");
  std::string shown;
  std::string logged;
  const auto print = [&](std::string_view lines) {
    shown += limit.admit("[f on h] ", lines);
    logged += lines;
  };
  const std::string line = std::string(1014, '.') + "\n";
  for (int count = 0; count < 1100; ++count) {
    print(line);
  }
  CHECK(std::count(shown.begin(), shown.end(), '\n') == 1025);
  CHECK(shown.ends_with("[f on h] " + line +
                        "[h] tasks print more than 32 KiB a second, so lines go to the.log\n"));
  CHECK(logged.size() == 76 * line.size());
  shown.clear();
  for (int ticks = 0; ticks < 21; ++ticks) {
    shown += limit.tick();
  }
  print("again\n");
  const std::string marked = "[f on h] " + line;
  CHECK(shown ==
        "[h] left out 72 lines\n" + marked + marked + marked + marked + "[f on h] again\n");

  // The end of a task's output doesn't wait, but that is so only once a second.
  for (const bool is_shown : {true, false}) {
    for (int count = 0; count < 100; ++count) {
      print(line);
    }
    print("the end\n");
    CHECK(limit.task_ended().ends_with("[f on h] the end\n") == is_shown);
  }
  CHECK(limit.catch_up().ends_with("[f on h] the end\n"));
}

TEST_SUITE_END();
}  // namespace callsign::test
