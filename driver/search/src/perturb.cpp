#include "search/perturb.hpp"

namespace callsign::driver {

Dict perturbed(const Space& space, const Dict& params, const std::vector<std::size_t>& moving,
               Random& random) {
  constexpr double redrawn_share = 0.1;
  constexpr double usual_step = 0.1;
  return space.build([&](std::size_t index) {
    const Distribution& range = space.dimensions[index].distribution;
    const Value* value = space.dimensions[index].find_in(params);
    const std::optional<double> position =
        value != nullptr ? range.position_of(*value) : std::nullopt;
    if (position && std::ranges::count(moving, index) == 0) {
      return *value;
    }
    if (!position || random.uniform() < (range.is_ordered() ? 1 : 3) * redrawn_share) {
      return range.at(random.uniform());
    }
    // A step must be able to reach a listed value's neighbour.
    const auto values = static_cast<double>(range.grid_size());
    const double step = std::max(usual_step, values > 0 ? 0.7 / values : 0);
    return range.is_ordered() ? range.at(std::clamp(*position + step * random.normal(), 0.0, 1.0))
                              : *value;
  });
}

}  // namespace callsign::driver
