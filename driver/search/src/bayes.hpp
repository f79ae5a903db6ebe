#pragma once

#include "gaussian_process.hpp"
#include "search/history.hpp"
#include "search/random.hpp"
#include "targets.hpp"

namespace callsign::driver {

/// Proposes the point of highest acquisition, under a Gaussian process for each metric and each
/// bound. A running point is treated as if it had returned its predicted value, so that the next
/// proposal goes elsewhere.
class Bayes {
 public:
  explicit Bayes(const Space& space) : space_(space), searched_(space.searched()) {}

  /// At least one point must have a loss.
  Position propose(const History& history, const IsNew& is_new, Random& random);

 private:
  /// What the models are fitted to.
  struct Evidence {
    Points points;
    std::size_t metrics;
    /// For each metric, and then for each bound.
    std::vector<Targets> targets{};
  };

  static Evidence evidence_from(Points ended);
  GaussianProcess::Data data_of(const Points& points, const Targets& targets) const;
  void refit(const Points& ended);

  const Space& space_;
  std::vector<std::size_t> searched_;
  std::size_t fitted_points_ = 0;
  std::vector<GaussianProcess::Settings> settings_;
};

}  // namespace callsign::driver
