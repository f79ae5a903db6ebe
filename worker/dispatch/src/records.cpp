#include "records.hpp"

#include <algorithm>

namespace callsign::worker::dispatch {

std::optional<Jobs::iterator> Driver::find(const wire::Attempt& attempt) const {
  const auto entry = jobs.find(attempt.task);
  const bool found = entry != jobs.end() && entry->second->call.attempt == attempt;
  return found ? std::optional(entry->second) : std::nullopt;
}

Image* Driver::locate(wire::Call& call) const {
  const auto grant = std::find_if(grants.rbegin(), grants.rend(), [&](const Grant& each) {
    return each.first_function <= call.function;
  });
  if (grant == grants.rend()) {
    return nullptr;
  }
  call.function -= static_cast<std::uint32_t>(grant->first_function);
  for (Image* image : grant->images) {
    if (call.function < image->functions.size()) {
      return image;
    }
    call.function -= static_cast<std::uint32_t>(image->functions.size());
  }
  return nullptr;
}

}  // namespace callsign::worker::dispatch
