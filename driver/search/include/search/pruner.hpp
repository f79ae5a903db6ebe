#pragma once

#include <callsign/dtype.hpp>

#include <map>
#include <vector>

namespace callsign::driver {

/// A pruning rule. A trial's iteration is the number of steps for which it has reported the metric.
struct EarlyStopping {
  /// The iterations at which trials are compared. If empty, every one from `first_iteration` on.
  std::vector<std::size_t> rungs{};
  std::size_t first_iteration = 1;
  /// One trial in `eta` passes each rung.
  double eta = 2;
  /// A rung prunes nothing until this many trials have reached it.
  std::size_t least_trials = 1;
  /// Judge a trial by its value at the rung, instead of its best value so far.
  bool is_strict = false;
  /// The sampler learns, so its trials keep getting better, and most would pass every rung. The
  /// first rung then stops only those that diverged, and any that is out of reach stops later.
  bool follows_model = false;
};

/// Asynchronous successive halving. The median rule is the special case with a rung at every
/// iteration. Trials never wait: each is compared with the trials that have reached the same rung.
class Pruner {
 public:
  explicit Pruner(EarlyStopping rule) : rule_(std::move(rule)) {}

  /// Records a loss, replacing any earlier one for `step`. Returns whether to stop the trial.
  bool observe(std::uint64_t trial, Index step, double loss);
  /// Its losses at the rungs still count.
  void ended(std::uint64_t trial, bool is_complete);

 private:
  struct Mark {
    Index step;
    double loss;
    double best_so_far;
  };

  /// The last rung at or before `iteration`, or 0 if there is none.
  std::size_t last_rung(std::size_t iteration) const;
  bool is_outside_share(const std::vector<Mark>& curve, std::size_t at) const;
  /// Whether it would end behind the best trial, even if it gained as much as any leader did.
  bool is_out_of_reach(const std::vector<Mark>& curve, std::size_t at) const;
  void account(const std::vector<Mark>& curve, std::size_t from, std::size_t to, bool adds);

  EarlyStopping rule_;
  std::map<std::uint64_t, std::vector<Mark>> curves_;
  /// The curves of the best complete trials, the best first.
  std::vector<std::vector<Mark>> leaders_;
  /// Maps each rung to the sorted losses of the trials that reached it.
  std::map<std::size_t, std::vector<double>> losses_at_rung_;
};

}  // namespace callsign::driver
