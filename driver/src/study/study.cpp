#include <callsign/study.hpp>

#include "scheduler/request.hpp"
#include "study/ledger.hpp"
#include "sweep/runner.hpp"

namespace callsign {

using driver::Ledger;

Study Study::open(const std::filesystem::path& directory) {
  return Study(std::make_shared<Ledger>(directory));
}

Study Study::create(const SweepConfig& config, const SweepOptions& options) {
  return Study(driver::create_ledger(driver::read_sweep_file(config, options), options));
}

void Study::run(const Cluster& cluster) const { driver::Runner(cluster, ledger_).run(); }

void Study::stop() const {
  if (ledger_->is_stopped.exchange(true)) {
    ledger_->is_hurried = true;
  }
}

std::optional<Trial> Study::ask() const {
  ledger_->begin(nullptr);
  return ledger_->ask();
}

bool Study::report(std::uint64_t trial, Index step,
                   const std::map<std::string, double>& metrics) const {
  const bool is_pruned = ledger_->report(trial, step, metrics, {});
  if (is_pruned) {
    ledger_->flush();
  }
  return is_pruned;
}

bool Study::report(std::uint64_t trial, const std::map<std::string, double>& metrics) const {
  return report(trial, abi::next_step, metrics);
}

void Study::tell(std::uint64_t trial, const Value& result) const {
  ledger_->finish(trial, result, {});
  ledger_->flush();
}

void Study::fail(std::uint64_t trial, const std::string& error) const {
  ledger_->fail(trial, error, {});
  ledger_->flush();
}

void Study::close() const {
  if (ledger_->is_being_run) {
    throw BadOption("the study is being run; stop it, and it will close");
  }
  ledger_->close();
}

std::vector<Trial> Study::trials() const {
  std::vector<Trial> trials;
  ledger_->inspect(
      [&](const driver::StudyContents& contents, const driver::Standings& /*standings*/) {
        trials.reserve(contents.entries.size());
        for (const driver::Entry& entry : contents.entries) {
          trials.push_back(contents.with_reports(entry.trial));
        }
      });
  return trials;
}

std::optional<Trial> Study::best() const {
  std::optional<Trial> best;
  ledger_->inspect([&](const driver::StudyContents& contents, const driver::Standings& standings) {
    if (std::optional<Trial> trial = standings.best()) {
      best = contents.with_reports(std::move(*trial));
    }
  });
  return best;
}

Value Study::result(std::uint64_t trial) const { return ledger_->result(trial); }

std::optional<Value> Study::checkpoint(std::uint64_t trial) const {
  std::optional<files::Checkpoint> saved = ledger_->last_checkpoint(trial);
  return saved ? std::optional(std::move(saved->state)) : std::nullopt;
}

std::filesystem::path Study::path() const { return ledger_->path(); }

std::optional<Value> Study::best_checkpoint() const {
  const std::optional<Trial> trial = best();
  return trial ? checkpoint(trial->number) : std::nullopt;
}

Study Cluster::sweep(const SweepConfig& config, const SweepOptions& options) const {
  Study study = Study::create(config, options);
  study.run(*this);
  return study;
}

}  // namespace callsign
