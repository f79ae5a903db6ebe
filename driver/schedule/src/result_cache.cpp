#include "schedule/result_cache.hpp"

#include "text/digest.hpp"

namespace callsign::driver {

bool CallKey::set_arguments(const List& values) {
  arguments.reserve(values.size());
  return std::ranges::all_of(values, [this](const Value& value) {
    std::optional<ValueSummary> summary = callsign::summarize(value);
    if (summary) {
      held.include(*summary);
      arguments.push_back(std::move(summary->digest));
    }
    return summary.has_value();
  });
}

std::string CallKey::digest() const {
  std::vector<std::string_view> parts{signature->name,           function.code, function.packages,
                                      function.script_arguments, setting,       files};
  parts.insert(parts.end(), arguments.begin(), arguments.end());
  return callsign::digest(parts);
}

}  // namespace callsign::driver
