#include "waits.hpp"

#include "text/utf8.hpp"
#include "text/wording.hpp"

namespace callsign {
namespace {

constexpr const char* other_functions = "(others)";
constexpr const char* unexplained = "more things than are listed";

}  // namespace

void Waits::add(const std::string& function, const std::string& awaited, std::uint64_t tasks,
                Duration longest) {
  std::pair key{function, awaited};
  if (groups_.size() >= bounds::max_wait_groups && !groups_.contains(key)) {
    key = {other_functions, unexplained};
  }
  Group& group = groups_[key];
  group = {group.tasks + tasks, std::max(group.longest, longest)};
}

void Waits::add_unexplained(std::uint64_t tasks, Duration longest) {
  add(other_functions, unexplained, tasks, longest);
}

List Waits::groups() const {
  List all;
  for (const auto& [key, group] : groups_) {
    all.emplace_back(Dict{{"function", mend_utf8(abridge(key.first, 128))},
                          {"tasks", group.tasks},
                          {"seconds", std::chrono::duration<double>(group.longest).count()},
                          {"waits_for", mend_utf8(abridge(key.second, 400))}});
  }
  return all;
}

}  // namespace callsign
