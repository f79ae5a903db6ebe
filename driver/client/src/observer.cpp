#include "client/observer.hpp"

#include "worker_demand.hpp"

namespace callsign::driver {

struct Observer::State final : DriverLoop::Listener {
  State(const transport::ClusterKey& key, WorkerSource source, const DriverOptions& options, As as)
      : loop(key, std::move(source), options, as == As::observer) {
    loop.start({&demand, this});
  }

  void replied(WorkerId worker, const wire::Message& message) override {
    const auto* answer = std::get_if<wire::Answer>(&message);
    if (answer != nullptr && answer->number == questions_asked && unanswered.contains(worker)) {
      answers[*loop.connections().id_of(worker)] = answer->value;
      lost(worker, "");
    }
  }

  void lost(WorkerId worker, const std::string& /*reason*/) override {
    unanswered.erase(worker);
    is_waiting = !unanswered.empty();
    loop.wake_waiters();
  }

  DriverLoop loop;
  WorkerDemand demand{loop};
  std::atomic<bool> is_waiting = false;
  // The loop's lock guards these.
  std::uint64_t questions_asked = 0;
  std::set<WorkerId> unanswered;
  std::map<std::string, wire::Payload> answers;
};

Observer::Observer(const transport::ClusterKey& key, WorkerSource source, As as,
                   DriverOptions options) {
  options.show_output = false;
  options.notice = [](const std::string& /*text*/) {};
  state_ = std::make_unique<State>(key, std::move(source), options, as);
}

Observer::~Observer() {
  state_->loop.stop();
  state_->loop.services()->callbacks->stop();
}

void Observer::meet_workers(Duration patience) { state_->demand.meet_workers(patience); }

void Observer::require_worker_or_pool() { state_->demand.require_worker_or_pool(); }

std::vector<WorkerInfo> Observer::workers() {
  return state_->loop.run([this] { return state_->loop.connections().workers(); });
}

std::vector<FunctionInfo> Observer::functions() {
  return state_->loop.run([this] { return state_->loop.scheduler().functions().functions(); });
}

std::map<std::string, wire::Health> Observer::health() {
  return state_->loop.run([this] { return state_->loop.connections().health(); });
}

std::map<std::string, Value> Observer::ask(const QuestionFor& question_for, Duration patience) {
  State& state = *state_;
  state.loop.run([&] {
    Connections& connections = state.loop.connections();
    ++state.questions_asked;
    state.unanswered.clear();
    state.answers.clear();
    for (const WorkerId worker : connections.some_workers()) {
      if (std::optional<wire::Question> question = question_for(*connections.id_of(worker))) {
        question->number = state.questions_asked;
        connections.send(worker, *question);
        state.unanswered.insert(worker);
      }
    }
    return state.is_waiting = !state.unanswered.empty();
  });
  state.loop.await(Clock::now() + patience,
                   [&](const Census& /*now*/) { return !state.is_waiting; });
  std::map<std::string, Value> values;
  for (const auto& [id, answer] : state.loop.run([&] { return state.answers; })) {
    values[id] = wire::decode_value(answer);
  }
  return values;
}

void Observer::shut_down_workers() {
  state_->loop.run([this] { return state_->loop.connections().send_to_all(wire::Shutdown()); });
}

}  // namespace callsign::driver
