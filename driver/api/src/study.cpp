#include <callsign/study.hpp>

#include "sweep/open_study.hpp"
#include "sweep/runner.hpp"

namespace callsign {

using driver::StudyState;

Study Study::open(const std::filesystem::path& directory) {
  return Study(std::make_shared<StudyState>(directory));
}

Study Study::create(const SweepConfig& config, const SweepOptions& options) {
  return Study(driver::create_study(driver::read_sweep_file(config, options), options));
}

void Study::run(const Cluster& cluster) const { driver::Runner(cluster, state_).run(); }

void Study::stop() const {
  if (state_->is_stopped.exchange(true)) {
    state_->is_hurried = true;
  }
}

std::optional<Trial> Study::ask() const {
  if (state_->file().is_defined_by_run || state_->file().population) {
    throw BadOption(
        state_->file().population
            ? "pbt passes checkpoints between trials, so it needs a cluster's sweep"
            : "the sweep has no parameters; only a cluster's sweep can do without them");
  }
  state_->begin(nullptr);
  return state_->ask();
}

bool Study::report(std::uint64_t trial, Index step,
                   const std::map<std::string, double>& metrics) const {
  const bool is_pruned = state_->report(trial, step, metrics, {});
  if (is_pruned) {
    state_->flush();
  }
  return is_pruned;
}

bool Study::report(std::uint64_t trial, const std::map<std::string, double>& metrics) const {
  return report(trial, abi::next_step, metrics);
}

void Study::tell(std::uint64_t trial, const Value& result) const {
  state_->finish(trial, result, {});
  state_->flush();
}

void Study::fail(std::uint64_t trial, const std::string& error) const {
  state_->fail(trial, error, {});
  state_->flush();
}

void Study::close() const {
  if (state_->is_being_run) {
    throw BadOption("the study is being run; stop it, and it will close");
  }
  state_->close();
}

std::vector<Trial> Study::trials() const {
  std::vector<Trial> trials;
  state_->inspect(
      [&](const driver::StudyContents& contents, const driver::Standings& /*standings*/) {
        trials.reserve(contents.entries.size());
        for (const driver::Entry& entry : contents.entries) {
          trials.push_back(contents.with_reports(entry.trial));
        }
      });
  return trials;
}

std::optional<Trial> Study::best() const {
  if (state_->file().metrics.size() > 1) {
    throw BadOption("a study with several metrics has no one best trial; choose from its `front`");
  }
  return state_->best();
}

std::vector<Trial> Study::front() const {
  std::vector<Trial> front;
  state_->inspect([&](const driver::StudyContents& contents, const driver::Standings& standings) {
    for (Trial& trial : standings.front()) {
      front.push_back(contents.with_reports(std::move(trial)));
    }
  });
  return front;
}

Value Study::result(std::uint64_t trial) const { return state_->result(trial); }

std::optional<Value> Study::checkpoint(std::uint64_t trial) const {
  std::optional<files::Checkpoint> saved = state_->last_checkpoint(trial);
  return saved ? std::optional(std::move(saved->state)) : std::nullopt;
}

std::filesystem::path Study::path() const { return state_->path(); }

std::optional<Value> Study::best_checkpoint() const {
  const std::optional<Trial> trial = best();
  return trial ? checkpoint(trial->number) : std::nullopt;
}

}  // namespace callsign
