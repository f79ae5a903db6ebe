#pragma once

#include <callsign/dtype.hpp>

#include <map>
#include <vector>

namespace callsign::driver {

/// A trial's iteration is how many steps it has reported the metric for.
struct EarlyStopping {
  /// The iterations at which trials are compared. With none, each from `first_iteration` on.
  std::vector<std::size_t> rungs{};
  std::size_t first_iteration = 1;
  /// One in so many passes a rung.
  double eta = 2;
  /// A rung that fewer have reached stops none.
  std::size_t least_trials = 1;
  /// A trial is judged by its value at the rung, and not by its best so far.
  bool is_strict = false;
};

/// Asynchronous successive halving, of which the median rule is the case with a rung at every
/// iteration. No trial waits for another: each is compared with those that have come as far.
class Pruner {
 public:
  explicit Pruner(EarlyStopping rule) : rule_(std::move(rule)) {}

  /// Returns whether the trial should stop. A step that it has reported before is replaced.
  bool observe(std::uint64_t trial, Index step, double loss);
  /// Its values at the rungs stay.
  void forget(std::uint64_t trial) { curves_.erase(trial); }

 private:
  struct Mark {
    Index step;
    double loss;
    double best_so_far;
  };

  /// 0 if there is none.
  std::size_t last_rung(std::size_t iteration) const;
  void account(const std::vector<Mark>& curve, std::size_t from, std::size_t to, bool adds);

  EarlyStopping rule_;
  std::map<std::uint64_t, std::vector<Mark>> curves_;
  /// Each in order.
  std::map<std::size_t, std::vector<double>> losses_at_rung_;
};

}  // namespace callsign::driver
