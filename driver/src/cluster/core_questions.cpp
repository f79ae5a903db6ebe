// What an observer asks workers, and what a driver leaves with them for it.
#include "cluster/core.hpp"

namespace callsign::detail {

/// With no head node, `callsign status` can hear of a driver's queue only through workers. A few
/// are enough, since it asks them all.
void Core::tell_backlog() {
  constexpr std::size_t most_told = 3;
  List groups = scheduler_.has_tasks() ? scheduler().waits().groups() : List();
  const bool is_empty = groups.empty();
  if (is_empty && told_of_backlog_.empty()) {
    return;
  }
  const wire::Payload backlog = wire::encode_value(Dict{{"id", public_id_},
                                                        {"number", ++backlogs_told_},
                                                        {"driver", connections_->hello().driver},
                                                        {"waiting", std::move(groups)}});
  if (!is_empty) {
    told_of_backlog_ = connections_->some_workers(most_told);
  }
  for (const driver::WorkerId worker : told_of_backlog_) {
    connections_->send(worker, wire::Backlog{backlog});
  }
  if (is_empty) {
    told_of_backlog_.clear();
  }
}

std::map<std::string, Value> Core::ask(
    const std::function<std::optional<wire::Question>(const std::string&)>& question_for,
    Duration patience) {
  on_loop([&] {
    const std::lock_guard lock(mutex_);
    ++questions_asked_;
    unanswered_.clear();
    answers_.clear();
    for (const driver::WorkerId worker : connections_->some_workers()) {
      if (std::optional<wire::Question> question = question_for(*connections_->id_of(worker))) {
        question->number = questions_asked_;
        connections_->send(worker, *question);
        unanswered_.insert(worker);
      }
    }
    return true;
  });
  std::unique_lock lock(mutex_);
  await(lock, Clock::now() + patience, [this] { return unanswered_.empty(); });
  const std::map<std::string, wire::Payload> answers = std::exchange(answers_, {});
  lock.unlock();
  std::map<std::string, Value> values;
  for (const auto& [id, answer] : answers) {
    values[id] = wire::decode_value(answer);
  }
  return values;
}

/// With no answer, the worker is lost.
void Core::take_answer(driver::WorkerId worker, const wire::Answer* answer) {
  const std::lock_guard lock(mutex_);
  if ((answer == nullptr || answer->number == questions_asked_) && unanswered_.erase(worker) > 0) {
    if (answer != nullptr) {
      answers_[*connections_->id_of(worker)] = answer->value;
    }
    changed_.notify_all();
  }
}

}  // namespace callsign::detail
