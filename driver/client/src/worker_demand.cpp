#include "worker_demand.hpp"

#include "text/digest.hpp"

namespace callsign::driver {

WorkerDemand::WorkerDemand(DriverLoop& loop) : loop_(loop), public_id_(to_hex(random_bytes(8))) {}

std::size_t WorkerDemand::meet_workers(Duration patience) {
  const auto [look, is_stalled] = loop_.run([this] {
    Discovery& discovery = loop_.connections().discovery();
    const std::uint64_t number = discovery.look();
    loop_.publish_census();
    return std::pair(number, discovery.is_stalled());
  });
  const auto has_looked = [number = look](const Census& now) { return now.looks_ended >= number; };
  // Once there is a worker to go on with, a stalled file server holds nothing up.
  loop_.await(Clock::now() + std::chrono::seconds(is_stalled ? 0 : 2), has_looked);
  loop_.await(Time::max(), [&](const Census& now) { return has_looked(now) || now.joined > 0; });
  loop_.await(Time::max(), [](const Census& now) { return now.undecided == 0 || now.joined > 0; });
  loop_.await(Clock::now() + patience, [](const Census& now) { return now.undecided == 0; });
  return loop_.census().joined;
}

void WorkerDemand::require_worker(Duration limit) {
  ++threads_wanting_worker_;
  const std::shared_ptr<void> counted(nullptr, [this](void*) { --threads_wanting_worker_; });
  loop_.await(Time::max(), [](const Census& now) { return now.joined > 0 || !now.more_can_come; });
  if (!loop_.await(Clock::now() + limit, [](const Census& now) { return now.joined > 0; })) {
    loop_.run([this]() -> bool { loop_.connections().explain_absence(); });
  }
}

void WorkerDemand::require_worker_or_pool(Duration limit) {
  if (!loop_.census().more_can_come) {
    require_worker(limit);
  }
}

void WorkerDemand::lost(WorkerId worker, const std::string& /*reason*/) {
  std::erase(told_of_backlog_, worker);
}

void WorkerDemand::every_second() {
  tell_pool(std::max<std::uint64_t>(
      loop_.scheduler().wanted_workers() + static_cast<std::uint64_t>(foreseen_workers_),
      threads_wanting_worker_ > 0 ? 1 : 0));
  tell_backlog();
}

void WorkerDemand::tell_pool(std::uint64_t workers) {
  if (loop_.connections().census().more_can_come && !loop_.connections().hello().is_observer) {
    loop_.connections().discovery().want(public_id_, workers);
  }
}

/// With no head node, `callsign status` can hear of a driver's queue only through workers. A few
/// are enough, since it asks them all.
void WorkerDemand::tell_backlog() {
  constexpr std::size_t most_told = 3;
  List groups = loop_.scheduler().has_tasks() ? loop_.scheduler().waits().groups() : List();
  const bool is_empty = groups.empty();
  if (is_empty && told_of_backlog_.empty()) {
    return;
  }
  const wire::Payload backlog =
      wire::encode_value(Dict{{"id", public_id_},
                              {"number", ++backlogs_told_},
                              {"driver", loop_.connections().hello().driver},
                              {"waiting", std::move(groups)}});
  if (!is_empty) {
    told_of_backlog_ = loop_.connections().some_workers(most_told);
  }
  for (const WorkerId worker : told_of_backlog_) {
    loop_.connections().send(worker, wire::Backlog{backlog});
  }
  if (is_empty) {
    told_of_backlog_.clear();
  }
}

}  // namespace callsign::driver
