#include "worker_stats.hpp"

#include "text/utf8.hpp"
#include "text/wording.hpp"

namespace callsign::worker::dispatch {
namespace {

double in_seconds(Duration time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

Dict describe_job(const Job& job, Duration age) {
  const wire::Rank* rank = job.call.rank.get();
  return {{"function", job.function().name},
          {"task", static_cast<std::int64_t>(job.call.shown_number())},
          {"trial", job.call.trial != 0 ? Value(job.call.trial - 1) : Value()},
          {"parent", job.call.parent != wire::TaskId{}
                         ? Value(static_cast<std::int64_t>(job.call.parent))
                         : Value()},
          {"rank", rank != nullptr ? Value(rank->rank) : Value()},
          {"attempt", job.call.attempt.number},
          {"driver", job.driver->name},
          {"seconds", in_seconds(age)}};
}

void WorkerStats::count_run(const Job& job, const wire::RunFacts& run, Time now) {
  Tally& tally = *job.function().tally;
  tally.compiled += run.kernel == wire::KernelOrigin::compiled ? 1 : 0;
  tally.loaded += run.kernel == wire::KernelOrigin::disk ? 1 : 0;
  tally.run.add(run.time);
  // The clock is read once for a batch of reports, perhaps before this one was made.
  tally.latency.add(std::max(now - job.arrived, run.time));
}

void WorkerStats::count_rows(const Job& job, std::uint32_t rows, Duration time, Time now) {
  Tally& tally = *job.function().tally;
  finished_ += rows;
  tally.succeeded += rows;
  tally.run.add(time / rows, rows);
  tally.latency.add(std::max(now - job.arrived, time), rows);
}

void WorkerStats::count_failure(const Job& job, const wire::Failure& failure, Time now) {
  if (failure.kind == ErrorKind::cancelled) {
    return;
  }
  // A living actor's attempt was counted when it was built.
  job.function().tally->failed += job.is_living_actor ? 0 : 1;
  Dict described = describe_job(job, {});
  described.set("error", detail::error_name(failure.kind));
  described.set("message", mend_utf8(abridge(failure.message, 8 * kibibyte)));
  failures_.emplace_back(now, std::move(described));
  if (failures_.size() > bounds::max_kept_failures) {
    failures_.pop_front();
  }
}

Dict WorkerStats::functions() const {
  Dict functions;
  for (const auto& [name, tally] : tallies_) {
    if (tally.failed > 0 || tally.run.count() > 0) {
      functions.set(name, tally.as_dict());
    }
  }
  return functions;
}

List WorkerStats::failures(Time now) const {
  List failures;
  for (auto [time, failure] : failures_) {
    failure.set("seconds", in_seconds(now - time));
    failures.emplace_back(std::move(failure));
  }
  return failures;
}

}  // namespace callsign::worker::dispatch
