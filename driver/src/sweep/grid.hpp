#pragma once

#include <callsign/value.hpp>

#include <functional>
#include <string>
#include <vector>

namespace callsign::driver {

/// The values of one parameter. A range is never written out.
struct Axis {
  std::vector<std::string> path;  ///< Several names for a nested parameter.
  int line = 0;
  std::uint64_t size = 0;
  std::function<Value(std::uint64_t)> value_at{};
  bool is_range = false;
};

/// Every combination of the axes' values. The last axis changes fastest.
class Grid {
 public:
  void add(Axis axis) { axes_.push_back(std::move(axis)); }
  const std::vector<Axis>& axes() const { return axes_; }

  /// The largest u64 if there are more.
  std::uint64_t size() const;
  Dict point(std::uint64_t number) const;
  /// The first point, but with one axis at another of its values.
  Dict first_point_with(const Axis& moved, std::uint64_t position) const;

 private:
  std::vector<Axis> axes_;
};

}  // namespace callsign::driver
