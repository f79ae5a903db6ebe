#pragma once

#include "wire/messages.hpp"

#include <algorithm>
#include <vector>

namespace callsign {

/// The variants of kernels that a worker is known to have, the oldest first.
class RecentVariants {
 public:
  /// Returns the variant that was evicted to make room, or `none`.
  wire::VariantName add(wire::VariantName variant) {
    std::erase(names_, variant);
    names_.push_back(variant);
    if (names_.size() <= bounds::max_named_variants) {
      return wire::VariantName::none;
    }
    const wire::VariantName oldest = names_.front();
    names_.erase(names_.begin());
    return oldest;
  }

  bool contains(wire::VariantName variant) const {
    return std::ranges::find(names_, variant) != names_.end();
  }

  const std::vector<wire::VariantName>& names() const { return names_; }

 private:
  std::vector<wire::VariantName> names_;
};

}  // namespace callsign
