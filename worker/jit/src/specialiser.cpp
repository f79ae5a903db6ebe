#include "jit/specialiser.hpp"

#include <algorithm>
#include <deque>
#include <iterator>
#include <sstream>

namespace callsign::worker {

Variant Specialiser::loosen(const Variant& exact) const {
  if (chosen_.contains(exact)) {
    return exact;
  }
  Variant loosest = exact;
  for (std::size_t at = 0; at < exact.size(); ++at) {
    if (constants_.all()[at].sort == KernelConstant::Sort::dimension) {
      loosest[at] = detail::any_extent;
    }
  }
  // Also limit the total, since a few values in each of several dimensions multiply.
  const auto shapes = std::ranges::count_if(
      chosen_, [&](const Variant& earlier) { return constants_.serves(loosest, earlier); });
  const std::size_t allowed = static_cast<std::size_t>(shapes) < bounds::max_shaped_variants
                                  ? bounds::max_constant_extents
                                  : 1;
  Variant variant = exact;
  for (std::size_t at = 0; at < exact.size(); ++at) {
    std::set<Index> values{exact[at]};
    for (const Variant& earlier : chosen_) {
      values.insert(earlier[at]);
    }
    variant[at] = values.size() > allowed ? loosest[at] : exact[at];
  }
  return variant;
}

Variant Specialiser::choose(const Variant& exact, const DiskCache& cache, const std::string& key) {
  Variant variant = loosen(exact);
  if (chosen_.contains(variant)) {
    return variant;
  }
  // A line is the time of a choice, and then its constants.
  cache.update(key, [&](const std::string& history) {
    const std::time_t now = std::time(nullptr);
    std::deque<std::string> kept;
    std::istringstream lines(history);
    for (std::string line; std::getline(lines, line);) {
      std::istringstream numbers(line);
      std::time_t chosen_at = 0;
      numbers >> chosen_at;
      const Variant earlier{std::istream_iterator<Index>(numbers), {}};
      if (std::chrono::seconds(now - chosen_at) < bounds::variant_history &&
          earlier.size() == exact.size()) {
        chosen_.insert(earlier);
        kept.push_back(line);
      }
    }
    variant = loosen(exact);
    if (chosen_.insert(variant).second) {
      kept.push_back(std::to_string(now));
      for (const Index value : variant) {
        kept.back() += " " + std::to_string(value);
      }
    }
    std::string text;
    for (; !kept.empty(); kept.pop_front()) {
      text += kept.size() <= bounds::max_loaded_variants ? kept.front() + "\n" : "";
    }
    return text;
  });
  return variant;
}

}  // namespace callsign::worker
