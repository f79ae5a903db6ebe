#include "search/space.hpp"

#include "text/wording.hpp"

#include <algorithm>
#include <cmath>
#include <span>

namespace callsign::driver {
namespace {

void put(Dict& dict, std::span<const std::string> path, Value value) {
  if (path.size() == 1) {
    dict.set(path[0], std::move(value));
    return;
  }
  if (dict.find(path[0]) == nullptr) {
    dict.set(path[0], Dict());
  }
  put(*dict.find(path[0])->get_if<Dict>(), path.subspan(1), std::move(value));
}

}  // namespace

bool Dimension::Condition::admits(const Value& value) const {
  return std::ranges::any_of(values, [&](const Value& each) { return is_same(each, value); });
}

std::string Dimension::name() const { return join(path, "."); }

const Value* Dimension::find_in(const Dict& params) const {
  const Value* value = params.find(path.front());
  for (std::size_t level = 1; level < path.size() && value != nullptr; ++level) {
    const auto* nested = value->get_if<Dict>();
    value = nested != nullptr ? nested->find(path[level]) : nullptr;
  }
  return value;
}

Dict Space::build(const std::function<Value(std::size_t)>& choose) const {
  Dict params;
  const auto holds = [&](const Dimension::Condition& condition) {
    const Value* parent = dimensions[condition.parent].find_in(params);
    return parent != nullptr && condition.admits(*parent);
  };
  for (std::size_t index = 0; index < dimensions.size(); ++index) {
    const Dimension& dimension = dimensions[index];
    if (std::ranges::all_of(dimension.conditions, holds)) {
      put(params, dimension.path, choose(index));
    }
  }
  return params;
}

Dict Space::at(const Position& position) const {
  return build([&](std::size_t index) {
    return dimensions[index].distribution.at(std::isnan(position[index]) ? 0.5 : position[index]);
  });
}

std::optional<Position> Space::position_of(const Dict& params) const {
  Position position(dimensions.size(), NAN);
  bool is_inside = true;
  const Dict rebuilt = build([&](std::size_t index) {
    const Value* value = dimensions[index].find_in(params);
    position[index] =
        value != nullptr ? dimensions[index].distribution.position_of(*value).value_or(NAN) : NAN;
    is_inside = is_inside && !std::isnan(position[index]);
    return value != nullptr ? *value : Value();
  });
  return is_inside && (rebuilt == params || is_same(rebuilt, params))
             ? std::optional(std::move(position))
             : std::nullopt;
}

Position Space::loose_position_of(const Dict& params) const {
  Position position;
  position.reserve(dimensions.size());
  for (const Dimension& dimension : dimensions) {
    const Value* value = dimension.find_in(params);
    position.push_back(value != nullptr ? dimension.distribution.position_of(*value).value_or(NAN)
                                        : NAN);
  }
  return position;
}

Position Space::snap(Position position) const {
  const auto holds = [&](const Dimension::Condition& condition) {
    const double parent = position[condition.parent];
    return !std::isnan(parent) &&
           condition.admits(dimensions[condition.parent].distribution.at(parent));
  };
  for (std::size_t index = 0; index < dimensions.size(); ++index) {
    const Dimension& dimension = dimensions[index];
    const bool is_active = std::ranges::all_of(dimension.conditions, holds);
    position[index] = is_active
                          ? dimension.distribution.snap(std::isnan(position[index]) ||
                                                                dimension.distribution.is_constant()
                                                            ? 0.5
                                                            : position[index])
                          : NAN;
  }
  return position;
}

std::vector<std::size_t> Space::searched() const {
  std::vector<std::size_t> indexes;
  for (std::size_t index = 0; index < dimensions.size(); ++index) {
    if (!dimensions[index].distribution.is_constant()) {
      indexes.push_back(index);
    }
  }
  return indexes;
}

}  // namespace callsign::driver
