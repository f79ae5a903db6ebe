#include "sweep/grid.hpp"

#include <limits>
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

std::uint64_t Grid::size() const {
  std::uint64_t product = 1;
  for (const Axis& axis : axes_) {
    if (__builtin_mul_overflow(product, axis.size, &product)) {
      return std::numeric_limits<std::uint64_t>::max();
    }
  }
  return product;
}

Dict Grid::point(std::uint64_t number) const {
  std::vector<std::uint64_t> positions(axes_.size());
  for (std::size_t at = axes_.size(); at-- > 0;) {
    positions[at] = number % axes_[at].size;
    number /= axes_[at].size;
  }
  Dict parameters;
  for (std::size_t at = 0; at < axes_.size(); ++at) {
    put(parameters, axes_[at].path, axes_[at].value_at(positions[at]));
  }
  return parameters;
}

Dict Grid::first_point_with(const Axis& moved, std::uint64_t position) const {
  Dict parameters = point(0);
  put(parameters, moved.path, moved.value_at(position));
  return parameters;
}

}  // namespace callsign::driver
