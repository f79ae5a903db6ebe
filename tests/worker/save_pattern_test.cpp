#include "worker/programs/src/save_pattern.hpp"
#include "support/checks.hpp"

namespace callsign::test {
namespace {

using worker::SavePattern;

/// Each word is a file that is written, or with a minus, removed. Returns a character for the
/// moment after each: + between two saves, and a dot otherwise.
std::string save_boundaries(SavePattern::Names names, const char* events) {
  SavePattern pattern(names);
  std::string moments;
  for (const std::string& event : split_words(events)) {
    if (event == "lost") {
      pattern.lose_track();
    } else {
      event[0] == '-' ? pattern.removed(event.substr(1)) : pattern.wrote(event);
    }
    moments += pattern.is_complete() ? '+' : '.';
  }
  return moments;
}

}  // namespace

TEST_SUITE_BEGIN("runtime");

TEST_CASE("the end of a save is known once a program has started its second") {
  const auto exact = [](const char* events) {
    return save_boundaries(SavePattern::Names::exact, events);
  };
  CHECK(exact("m o m o m o") == "...+.+");
  CHECK(exact("settings m o m o m o") == "......+");
  CHECK(exact("t -t m t -t o t -t m t -t o") == "...........+");
  CHECK(exact("m o m o lost o m o") == "...+...+");
  CHECK(exact("tick tick m o tick") == ".+..+");
  CHECK(exact("m o -m old m o") == ".....+");
  CHECK(save_boundaries(SavePattern::Names::without_numbers, "m1 o1 m2 o2 -m1 -o1 m3") ==
        "...+++.");
}

TEST_SUITE_END();
}  // namespace callsign::test
