#include "grid.hpp"

#include <algorithm>
#include <set>

namespace callsign::driver {
namespace {

/// Counts a grid's points. It branches only on the values that some condition names.
class Counter {
 public:
  explicit Counter(const Space& space)
      : space_(space), named_(space.dimensions.size()), chosen_(space.dimensions.size()) {
    for (const Dimension& dimension : space.dimensions) {
      for (const Dimension::Condition& condition : dimension.conditions) {
        for (const Value& value : condition.values) {
          if (const auto index =
                  space.dimensions[condition.parent].distribution.grid_index(value)) {
            named_[condition.parent].insert(*index);
          }
        }
      }
    }
  }

  /// Counts the combinations of the dimensions from `index` on. Saturates at UINT64_MAX.
  std::uint64_t count_from(std::size_t index) {
    if (index == space_.dimensions.size() || ++steps_ > most_steps) {
      return steps_ > most_steps ? UINT64_MAX : 1;
    }
    const Dimension& dimension = space_.dimensions[index];
    const auto holds = [this](const Dimension::Condition& condition) {
      const std::optional<Value>& parent = chosen_[condition.parent];
      return parent && condition.admits(*parent);
    };
    chosen_[index].reset();
    if (!std::ranges::all_of(dimension.conditions, holds)) {
      return count_from(index + 1);
    }
    const std::uint64_t others = dimension.distribution.grid_size() - named_[index].size();
    std::uint64_t total = 0;
    bool overflows = others > 0 && __builtin_mul_overflow(others, count_from(index + 1), &total);
    for (const std::uint64_t value : named_[index]) {
      chosen_[index] = dimension.distribution.grid_value(value);
      overflows = overflows || __builtin_add_overflow(total, count_from(index + 1), &total);
    }
    return overflows ? UINT64_MAX : total;
  }

 private:
  static constexpr std::size_t most_steps = 1'000'000;

  const Space& space_;
  std::vector<std::set<std::uint64_t>> named_;
  std::vector<std::optional<Value>> chosen_;
  std::size_t steps_ = 0;
};

}  // namespace

std::uint64_t Grid::size() const { return Counter(space_).count_from(0); }

std::optional<Dict> Grid::next() {
  if (has_ended_) {
    return std::nullopt;
  }
  std::optional<std::size_t> last_with_more;
  Dict params = space_.build([&](std::size_t index) {
    const Distribution& distribution = space_.dimensions[index].distribution;
    last_with_more = indexes_[index] + 1 < distribution.grid_size() ? index : last_with_more;
    return distribution.grid_value(indexes_[index]);
  });
  has_ended_ = !last_with_more;
  if (last_with_more) {
    ++indexes_[*last_with_more];
    std::fill(indexes_.begin() + static_cast<std::ptrdiff_t>(*last_with_more) + 1, indexes_.end(),
              0);
  }
  return params;
}

std::optional<Grid::Indexes> Grid::indexes_of(const Dict& params) const {
  Indexes indexes(space_.dimensions.size());
  const Dict rebuilt = space_.build([&](std::size_t index) {
    const Dimension& dimension = space_.dimensions[index];
    const Value* value = dimension.find_in(params);
    indexes[index] = value != nullptr ? dimension.distribution.grid_index(*value).value_or(0) : 0;
    return dimension.distribution.grid_value(indexes[index]);
  });
  return is_same(rebuilt, params) ? std::optional(std::move(indexes)) : std::nullopt;
}

}  // namespace callsign::driver
