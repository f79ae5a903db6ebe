#include "retention.hpp"

#include <cmath>

namespace callsign::driver {

bool CheckpointRetention::has_too_many_latest() const {
  return file_->keep_checkpoints
             ? latest_.size() > *file_->keep_checkpoints
             : latest_.size() > 1 && latest_bytes_ > bounds::max_unranked_checkpoint_bytes;
}

std::vector<std::uint64_t> CheckpointRetention::restore(
    const TrialTable& trials, const std::map<std::uint64_t, std::uint64_t>& sizes) {
  const std::deque<Entry>& entries = trials.contents().entries;
  *this = CheckpointRetention(*file_);
  keep_failures(static_cast<std::uint64_t>(std::ranges::count_if(sizes, [&](const auto& size) {
    return size.first < entries.size() && entries[size.first].trial.state == TrialState::failed;
  })));
  std::vector<std::uint64_t> unwanted;
  for (const auto& [number, bytes] : sizes) {
    if (number >= entries.size()) {
      unwanted.push_back(number);
      continue;
    }
    saved(number, bytes);
    if (trials.standings().history()[number / file_->repeats].has_ended()) {
      ended(entries[number].trial, trials.standings(), unwanted);
    }
  }
  return unwanted;
}

std::vector<std::uint64_t> CheckpointRetention::point_ended(const TrialTable& trials,
                                                            std::uint64_t point) {
  std::vector<std::uint64_t> unwanted;
  for (std::uint64_t repeat = 0; repeat < file_->repeats; ++repeat) {
    ended(trials.contents().entries[point * file_->repeats + repeat].trial, trials.standings(),
          unwanted);
  }
  return unwanted;
}

void CheckpointRetention::drop_worst(const Standings& standings,
                                     std::vector<std::uint64_t>& unwanted) {
  const bool has_front = file_->metrics.size() > 1;
  const std::uint64_t most =
      file_->keep_checkpoints.value_or(has_front ? 0 : bounds::kept_checkpoints);
  for (auto after = best_.end(); after != best_.begin() && best_.size() > most;) {
    if (const auto worst = std::prev(after);
        has_front && standings.is_on_front(std::get<2>(*worst))) {
      --after;
    } else {
      unwanted.push_back(std::get<4>(best_.extract(worst).value()));
    }
  }
  while (file_->keep_checkpoints && best_.size() > most) {
    unwanted.push_back(std::get<4>(best_.extract(std::prev(best_.end())).value()));
  }
}

void CheckpointRetention::ended(const Trial& trial, const Standings& standings,
                                std::vector<std::uint64_t>& unwanted) {
  const Point& point = standings.history()[trial.number / file_->repeats];
  const std::size_t earlier = unwanted.size();
  if (!bytes_.contains(trial.number) || file_->keep_checkpoints == UINT64_MAX) {
    return;
  }
  if (point.state == TrialState::failed && trial.state != TrialState::pruned) {
    failures_.push_back(trial.number);
    for (; failures_.size() > most_failures_ * file_->repeats; failures_.pop_front()) {
      unwanted.push_back(failures_.front());
    }
  } else if (!file_->has_metric()) {
    // However small a file is, it takes a block.
    latest_bytes_ += bytes_[trial.number] += 4 * kibibyte;
    for (latest_.push_back(trial.number); has_too_many_latest(); latest_.pop_front()) {
      latest_bytes_ -= bytes_[unwanted.emplace_back(latest_.front())];
    }
  } else {
    best_.emplace(point.state != TrialState::complete || !point.is_feasible(),
                  point.has_loss() ? point.loss() : INFINITY, trial.number / file_->repeats,
                  file_->metric().loss_of(trial.value.value_or(0)), trial.number);
    drop_worst(standings, unwanted);
  }
  for (const std::uint64_t number : std::span(unwanted).subspan(earlier)) {
    bytes_.erase(number);
  }
}

}  // namespace callsign::driver
