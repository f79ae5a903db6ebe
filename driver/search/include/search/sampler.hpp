#pragma once

#include "search/history.hpp"

#include <memory>

namespace callsign::driver {

/// Chooses each new point. The built-in samplers depend only on the seed and the history, so they
/// have no state to store, and a resumed study continues exactly as it would have.
class Sampler {
 public:
  virtual ~Sampler() = default;

  /// The parameters of the point that follows `history`. Empty if there is none.
  virtual std::optional<Dict> propose(const History& history) = 0;
  /// How many points the history will have in the end, if that is bounded.
  virtual std::optional<std::uint64_t> end() const { return std::nullopt; }
  /// Whether the sampler is adaptive, so that a later proposal benefits from more results.
  virtual bool learns() const { return true; }
};

struct SamplerSettings {
  /// It must outlive the sampler.
  const Space& space;
  std::int64_t seed;
  /// The points that a resumed study has.
  const History& history;
  /// Without a cap on the trials, a model ends once it has tried every point of a finite space.
  bool has_cap;
};

/// A `method` of sweep files.
struct Method {
  std::string_view name;
  bool needs_metric;
  std::unique_ptr<Sampler> (*make_sampler)(const SamplerSettings& settings);

  bool is_grid() const { return name == "grid"; }
  /// Its sampler only makes the first generation.
  bool is_population() const { return name == "pbt"; }
};

const std::vector<Method>& methods();

}  // namespace callsign::driver
