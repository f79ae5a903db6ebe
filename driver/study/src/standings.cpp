#include "study/standings.hpp"

#include "search/pareto.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace callsign::driver {

MeanAndError mean_of(const std::vector<double>& numbers) {
  const auto count = static_cast<double>(numbers.size());
  // Sum offsets from the first number, so that the mean of equal numbers is exact.
  const double origin = std::isfinite(numbers[0]) ? numbers[0] : 0;
  double mean = origin;
  for (const double number : numbers) {
    mean += number / count - origin / count;
  }
  double squares = 0;
  for (const double number : numbers) {
    squares += (number - mean) * (number - mean);
  }
  return {mean, count > 1 ? std::optional(std::sqrt(squares / (count - 1) / count)) : std::nullopt};
}

Position Standings::position_of(const Dict& params) const {
  return file_.is_defined_by_run ? file_.space.loose_position_of(params)
                                 : file_.space.position_of(params).value_or(Position());
}

void Standings::added(const Trial& trial) {
  if (trial.number % file_.repeats == 0) {
    history_.push_back({&trial.params, position_of(trial.params)});
    ended_of_point_.push_back(0);
  }
}

void Standings::clear() {
  history_.clear();
  ended_of_point_.clear();
  counts_ = {};
  front_.clear();
}

std::vector<double> Standings::values_of(std::uint64_t point, const std::string& name) const {
  std::vector<double> values;
  for (std::uint64_t repeat = 0; repeat < file_.repeats; ++repeat) {
    const Trial& trial = contents_.entries[point * file_.repeats + repeat].trial;
    const auto found = trial.values.find(name);
    values.push_back(name == file_.metric().name
                         ? trial.value.value_or(NAN)
                         : (found != trial.values.end() ? found->second : NAN));
  }
  return values;
}

/// The mean of its trials' curves, as far as they all go.
std::vector<double> Standings::curve_of(std::uint64_t point) const {
  std::vector<double> curve;
  for (std::uint64_t repeat = 0; repeat < file_.repeats; ++repeat) {
    const auto reports = contents_.reports.find(point * file_.repeats + repeat);
    if (reports == contents_.reports.end()) {
      return {};
    }
    std::vector<double> losses;
    for (const auto& [step, metrics] : reports->second) {
      if (const auto found = metrics.find(file_.metric().name); found != metrics.end()) {
        losses.push_back(file_.metric().loss_of(found->second) /
                         static_cast<double>(file_.repeats));
      }
    }
    curve.resize(repeat == 0 ? losses.size() : std::min(curve.size(), losses.size()));
    std::transform(curve.begin(), curve.end(), losses.begin(), curve.begin(), std::plus());
  }
  return curve;
}

bool Standings::ended(const Trial& trial) {
  ++counts_.at(static_cast<std::size_t>(trial.state));
  const std::uint64_t number = trial.number / file_.repeats;
  if (++ended_of_point_[number] < file_.repeats) {
    return false;
  }
  const std::uint64_t first = number * file_.repeats;
  Point& point = history_[number];
  for (std::uint64_t each = first; each < first + file_.repeats; ++each) {
    const Trial& repeat = contents_.entries[each].trial;
    // A trial that was pruned for diverging has no value, and counts as failed.
    point.state = std::max(point.state,
                           file_.has_metric() && !repeat.value ? TrialState::failed : repeat.state);
    if (const auto reports = contents_.reports.find(each);
        repeat.state == TrialState::pruned && reports != contents_.reports.end()) {
      point.progress = std::max(point.progress, reports->second.size());
    }
  }
  if (file_.is_defined_by_run) {
    point.position = position_of(*point.params);
  }
  for (const Metric& metric : file_.metrics) {
    point.losses.push_back(metric.loss_of(mean_of(values_of(number, metric.name)).mean));
  }
  for (const Bound& bound : file_.bounds) {
    point.excesses.push_back(bound.excess_of(mean_of(values_of(number, bound.name)).mean));
  }
  if (file_.early_stopping || file_.is_defined_by_run) {
    point.curve = curve_of(number);
  }
  if (file_.has_metric() && point.state == TrialState::complete && point.is_feasible()) {
    offer_to_front(number);
  }
  return true;
}

void Standings::offer_to_front(std::uint64_t point) {
  const auto beats = [this](std::uint64_t one, std::uint64_t other) {
    return dominates(history_[one].losses, history_[other].losses) ||
           (one < other && history_[one].losses == history_[other].losses);
  };
  if (std::ranges::none_of(front_, [&](std::uint64_t member) { return beats(member, point); })) {
    std::erase_if(front_, [&](std::uint64_t member) { return beats(point, member); });
    front_.insert(point);
  }
}

std::uint64_t Standings::ended_count() const { return std::reduce(counts_.begin(), counts_.end()); }

std::optional<double> Standings::best_value() const {
  return file_.metrics.size() == 1 && !front_.empty()
             ? std::optional(file_.metric().loss_of(history_[*front_.begin()].loss()))
             : std::nullopt;
}

bool Standings::has_reached_target() const {
  const auto meets_all = [this](std::uint64_t point) {
    return std::ranges::equal(file_.metrics, history_[point].losses,
                              [](const Metric& metric, double loss) {
                                return !metric.target || loss <= metric.loss_of(*metric.target);
                              });
  };
  return file_.has_target() && std::ranges::any_of(front_, meets_all);
}

Trial Standings::trial_for(std::uint64_t point) const {
  const Metric& metric = file_.metric();
  const std::vector<double> values = values_of(point, metric.name);
  const auto winner =
      std::ranges::min_element(values, {}, [&](double value) { return metric.loss_of(value); });
  Trial trial =
      contents_.entries[point * file_.repeats + static_cast<std::uint64_t>(winner - values.begin())]
          .trial;
  trial.value = mean_of(values).mean;
  trial.standard_error = mean_of(values).standard_error;
  for (auto& [name, value] : trial.values) {
    value = mean_of(values_of(point, name)).mean;
  }
  return trial;
}

std::optional<Trial> Standings::best() const {
  return best_value() ? std::optional(trial_for(*front_.begin())) : std::nullopt;
}

std::vector<Trial> Standings::front() const {
  std::vector<std::uint64_t> points(front_.begin(), front_.end());
  std::ranges::sort(points, [this](std::uint64_t a, std::uint64_t b) {
    return history_[a].losses < history_[b].losses;
  });
  std::vector<Trial> trials;
  trials.reserve(points.size());
  for (const std::uint64_t point : points) {
    trials.push_back(trial_for(point));
  }
  return trials;
}

}  // namespace callsign::driver
