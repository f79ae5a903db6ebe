#pragma once

#include "search/history.hpp"

#include <memory>

namespace callsign::driver {

enum class Method { grid, random, sobol, tpe, bayes };

/// Chooses each new point. Ours depend only on the seed and the history, so there is nothing of
/// them to store, and a resumed study goes on as it would have.
class Sampler {
 public:
  virtual ~Sampler() = default;

  /// The parameters of the point that follows `history`. Empty if there is none.
  virtual std::optional<Dict> propose(const History& history) = 0;
  /// How many points the history will have in the end, if that is bounded.
  virtual std::optional<std::uint64_t> end() const { return std::nullopt; }
  /// Whether a point is better for being proposed later.
  virtual bool learns() const { return true; }
};

/// `history` is of a resumed study. Without `has_cap`, a model ends once it has tried every point
/// of a finite space. The space must outlive the sampler.
std::unique_ptr<Sampler> make_sampler(Method method, const Space& space, std::int64_t seed,
                                      const History& history, bool has_cap);

}  // namespace callsign::driver
