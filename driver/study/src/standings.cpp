#include "study/standings.hpp"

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

void Standings::added(const Trial& trial) {
  if (trial.number % file_.repeats == 0) {
    history_.push_back({&trial.params, file_.space.position_of(trial.params).value_or(Position())});
    ended_of_point_.push_back(0);
  }
}

void Standings::clear() {
  history_.clear();
  ended_of_point_.clear();
  counts_ = {};
  best_trial_.reset();
}

std::vector<double> Standings::values_of(std::uint64_t point) const {
  std::vector<double> values;
  for (std::uint64_t repeat = 0; repeat < file_.repeats; ++repeat) {
    values.push_back(contents_.entries[point * file_.repeats + repeat].trial.value.value_or(0));
  }
  return values;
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
    point.state =
        std::max(point.state, file_.metric && !repeat.value ? TrialState::failed : repeat.state);
    if (const auto reports = contents_.reports.find(each);
        repeat.state == TrialState::pruned && reports != contents_.reports.end()) {
      point.progress = std::max(point.progress, reports->second.size());
    }
  }
  if (!file_.metric) {
    return true;
  }
  std::vector<double> losses = values_of(number);
  std::transform(losses.begin(), losses.end(), losses.begin(),
                 [this](double value) { return file_.metric->loss_of(value); });
  point.loss = mean_of(losses).mean;
  // The earlier wins a tie, so that the order of finishing doesn't matter.
  const std::uint64_t rival = best_trial_.value_or(0) / file_.repeats;
  if (point.state == TrialState::complete &&
      (!best_trial_ || std::pair(point.loss, number) < std::pair(history_[rival].loss, rival))) {
    const auto winner = std::ranges::min_element(losses) - losses.begin();
    best_trial_ = first + static_cast<std::uint64_t>(winner);
  }
  return true;
}

std::uint64_t Standings::ended_count() const { return std::reduce(counts_.begin(), counts_.end()); }

std::optional<double> Standings::best_value() const {
  return best_trial_ && file_.metric
             ? std::optional(file_.metric->loss_of(history_[*best_trial_ / file_.repeats].loss))
             : std::nullopt;
}

bool Standings::has_reached_target() const {
  const std::optional<double> value = best_value();
  return value && file_.metric && file_.metric->target &&
         file_.metric->loss_of(*value) <= file_.metric->loss_of(*file_.metric->target);
}

std::optional<Trial> Standings::best() const {
  if (!best_trial_) {
    return std::nullopt;
  }
  Trial trial = contents_.entries[*best_trial_].trial;
  trial.value = best_value();
  trial.standard_error = mean_of(values_of(trial.number / file_.repeats)).standard_error;
  return trial;
}

}  // namespace callsign::driver
