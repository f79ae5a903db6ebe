#include "search/pareto.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

namespace callsign::driver {

bool dominates(const Losses& one, const Losses& other) {
  return one != other && std::ranges::equal(one, other, std::less_equal());
}

std::vector<std::size_t> pareto_front(const std::vector<Losses>& rows) {
  std::vector<std::size_t> order(rows.size());
  std::iota(order.begin(), order.end(), 0);
  // In this order, only an earlier row can dominate a later one.
  std::ranges::stable_sort(order, [&](std::size_t a, std::size_t b) { return rows[a] < rows[b]; });
  std::vector<std::size_t> front;
  for (const std::size_t row : order) {
    if (std::none_of(front.rbegin(), front.rend(),
                     [&](std::size_t member) { return dominates(rows[member], rows[row]); })) {
      front.push_back(row);
    }
  }
  return front;
}

}  // namespace callsign::driver
