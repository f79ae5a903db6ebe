#include "search/sampler.hpp"

#include "bayes.hpp"
#include "grid.hpp"
#include "sobol.hpp"
#include "tpe.hpp"

#include <bit>
#include <set>
#include <unordered_set>

namespace callsign::driver {
namespace {

/// Keeps proposals apart, or a confident model would put all running trials in one spot.
bool are_close(const Position& one, const Position& other) {
  constexpr double least_gap = 0.01;
  return std::equal(one.begin(), one.end(), other.begin(), [](double a, double b) {
    return std::abs(a - b) < least_gap || (std::isnan(a) && std::isnan(b));
  });
}

/// Skips points that the study already has, so an extended grid runs only its new points.
class GridSampler final : public Sampler {
 public:
  explicit GridSampler(const SamplerSettings& settings) : grid_(settings.space) {
    const History& history = settings.history;
    for (const Point& point : history) {
      if (std::optional<Grid::Indexes> indexes = grid_.indexes_of(*point.params)) {
        done_.insert(std::move(*indexes));
      }
    }
    if (__builtin_add_overflow(grid_.size(), history.size() - done_.size(), &end_)) {
      end_ = UINT64_MAX;
    }
  }

  std::optional<Dict> propose(const History& /*history*/) override {
    std::optional<Dict> params = grid_.next();
    for (; params && !done_.empty(); params = grid_.next()) {
      const auto found = done_.find(grid_.indexes_of(*params).value_or(Grid::Indexes()));
      if (found == done_.end()) {
        break;
      }
      done_.erase(found);
    }
    return params;
  }

  std::optional<std::uint64_t> end() const override { return end_; }
  bool learns() const override { return false; }

 private:
  Grid grid_;
  std::set<Grid::Indexes> done_;
  std::uint64_t end_ = 0;
};

enum class Draw { random, sobol };

class NonAdaptiveSampler final : public Sampler {
 public:
  NonAdaptiveSampler(const SamplerSettings& settings, Draw draw)
      : draw_(draw), space_(settings.space), seed_(settings.seed) {}

  std::optional<Dict> propose(const History& history) override {
    Random random(seed_, history.size());
    return space_.at(draw_ == Draw::sobol ? sobol_position(space_, seed_, history.size())
                                          : random_position(space_, random));
  }

  bool learns() const override { return false; }

 private:
  Draw draw_;
  const Space& space_;
  std::int64_t seed_;
};

enum class Model { tpe, bayes };

class ModelSampler final : public Sampler {
 public:
  ModelSampler(const SamplerSettings& settings, Model model)
      : model_(model), space_(settings.space), seed_(settings.seed), bayes_(space_) {
    const History& history = settings.history;
    const auto is_countable = [](const Dimension& dimension) {
      return dimension.distribution.family <= Distribution::Family::integers;
    };
    if (std::ranges::all_of(space_.dimensions, is_countable)) {
      size_ = Grid(space_).size();
    }
    catch_up(history);
    if (size_ && *size_ <= most_walked && !settings.has_cap) {
      end_ = history.size() + *size_ -
             std::min<std::uint64_t>(*size_, std::ranges::count_if(history, [](const Point& point) {
               return !point.position.empty();
             }));
    }
  }

  std::optional<Dict> propose(const History& history) override {
    catch_up(history);
    Random random(seed_, history.size());
    const IsNew is_new = [this](const Position& position) {
      return !tried_.contains(hash(position));
    };
    const IsNew is_apart = [&](const Position& position) {
      return is_new(position) && std::ranges::none_of(running_, [&](std::size_t other) {
               return are_close(position, history[other].position);
             });
    };
    const Position position = choose(history, is_apart, random);
    if (is_new(position)) {
      return space_.at(position);
    }
    for (int draws = 0; draws < 64; ++draws) {
      if (const Position other = space_.snap(random_position(space_, random)); is_new(other)) {
        return space_.at(other);
      }
    }
    if (size_ && *size_ <= most_walked && tried_.size() < *size_) {
      for (Grid grid(space_); std::optional<Dict> params = grid.next();) {
        if (is_new(space_.position_of(*params).value_or(position))) {
          return params;
        }
      }
    }
    return space_.at(position);
  }

  std::optional<std::uint64_t> end() const override { return end_; }

 private:
  /// The first this many points are Sobol points; the model is used only after them.
  static constexpr std::size_t opening = 10;
  static constexpr std::uint64_t most_walked = 100'000;

  static std::uint64_t hash(const Position& position) {
    std::uint64_t mixed = 0;
    for (const double at : position) {
      mixed = Random(static_cast<std::int64_t>(mixed),
                     std::isnan(at) ? 1 : std::bit_cast<std::uint64_t>(at))
                  .bits();
    }
    return mixed;
  }

  void catch_up(const History& history) {
    for (; points_seen_ < history.size(); ++points_seen_) {
      tried_.insert(hash(history[points_seen_].position));
      running_.push_back(points_seen_);
    }
    std::erase_if(running_, [&](std::size_t point) {
      return history[point].has_ended() || history[point].position.empty();
    });
  }

  Position choose(const History& history, const IsNew& is_new, Random& random) {
    // With many slots, most opening points are still running, so wait for half to have a loss.
    std::size_t scored = 0;
    for (auto point = history.begin(); point != history.end() && scored < opening / 2; ++point) {
      scored += point->has_loss() && !point->position.empty() ? 1 : 0;
    }
    if (history.size() < opening || scored < opening / 2 || space_.searched().empty()) {
      return space_.snap(sobol_position(space_, seed_, history.size()));
    }
    return model_ == Model::bayes ? bayes_.propose(history, is_new, random)
                                  : propose_by_tpe(space_, history, is_new, random);
  }

  Model model_;
  const Space& space_;
  std::int64_t seed_;
  Bayes bayes_;
  std::optional<std::uint64_t> size_;
  std::optional<std::uint64_t> end_;
  std::unordered_set<std::uint64_t> tried_;
  std::vector<std::size_t> running_;
  std::size_t points_seen_ = 0;
};

template <class Kind, auto... Options>
std::unique_ptr<Sampler> make(const SamplerSettings& settings) {
  return std::make_unique<Kind>(settings, Options...);
}

}  // namespace

const std::vector<Method>& methods() {
  static const std::vector<Method> all{{"grid", false, make<GridSampler>},
                                       {"random", false, make<NonAdaptiveSampler, Draw::random>},
                                       {"sobol", false, make<NonAdaptiveSampler, Draw::sobol>},
                                       {"tpe", true, make<ModelSampler, Model::tpe>},
                                       {"bayes", true, make<ModelSampler, Model::bayes>},
                                       {"pbt", true, make<NonAdaptiveSampler, Draw::sobol>}};
  return all;
}

}  // namespace callsign::driver
