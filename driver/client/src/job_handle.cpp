#include "client/job_handle.hpp"

#include "client/driver.hpp"
#include "client/notice.hpp"
#include "os/interruptible.hpp"
#include "text/digest.hpp"
#include "text/wording.hpp"

#include <callsign/operations.hpp>

#include <fmt/core.h>

#include <thread>

namespace callsign::driver {

JobHandle::JobHandle(std::shared_ptr<JobClient> client, Dict status)
    : client_(std::move(client)),
      first_status_(std::move(status)),
      name_(first_status_.at("name").as<std::string>()),
      is_here_(client_->is_here(first_status_)) {}

Job JobHandle::job_of(std::shared_ptr<JobClient> client, Dict status) {
  return Job(std::make_shared<JobHandle>(std::move(client), std::move(status)));
}

Job JobHandle::find(const std::shared_ptr<JobClient>& client, const std::string& name) {
  if (std::optional<Dict> status = client->find(name)) {
    return job_of(client, std::move(*status));
  }
  std::vector<std::string> names;
  for (const Dict& status : client->list()) {
    names.push_back(status.at("name").as<std::string>());
  }
  const std::string near = suggestion(name, names);
  throw BadOption(fmt::format(
      "there is no job {}{}", name,
      near.empty() ? " in the cluster's directory, or at any worker that answers" : near));
}

Job JobHandle::start(const Cluster& cluster, const std::string& name,
                     const PinnedFunction& function, Dict work, std::string id) {
  const std::shared_ptr<JobClient> client = Driver::of(cluster).jobs();
  const DriverOptions& driver = client->options();
  CallOptions options = Driver::options_of(cluster);
  options.retries = TaskOptions::from(options, function).retries;
  work.set("build", function.build);
  work.set("options", detail::options_value(options));
  work.set("allow_mixed_builds", driver.allow_mixed_builds);
  work.set("wait_for_worker",
           driver.wait_for_worker ? Value(driver.wait_for_worker->count()) : Value());
  work.set("worker_timeout", driver.worker_timeout.count());
  Job job =
      job_of(client, client->start({{"id", id.empty() ? to_hex(random_bytes(8)) : std::move(id)},
                                    {"name", name},
                                    {"function", function.signature.name},
                                    {"signature", function.fingerprint},
                                    {"request", std::move(work)}}));
  if (!driver.results.empty()) {
    tell(driver,
         fmt::format("the job {} caches results under its own host's $CALLSIGN_HOME, not in {}",
                     name, driver.results.string()));
  }
  return job;
}

Job JobHandle::start_call(const Cluster& cluster, const std::string& name,
                          const PinnedFunction& function, Arguments arguments) {
  check_job_name(name);
  Driver::of(cluster).jobs();  // A private cluster is refused before the arguments are waited for.
  return start(
      cluster, name, function,
      {{"arguments", Driver::of(cluster).detached_arguments(function, std::move(arguments))}});
}

Value JobHandle::ask(Dict question) const {
  const bool is_status = question.at("ask") == Value("status");
  Value answer = client_->ask_about(first_status_, std::move(question));
  if (!answer.is_none() && (!is_status || answer.at("id") == first_status_.at("id"))) {
    return answer;
  }
  if (const std::optional<Dict> later = client_->find(name_);
      later &&
      later->at("submitted_at").as<double>() > first_status_.at("submitted_at").as<double>()) {
    throw BadOption(fmt::format("the job {} has been replaced by a later one of that name", name_));
  }
  const auto folder = first_status_.at("kept_in").as<std::string>();
  const auto host = first_status_.at("kept_on").as<std::string>();
  if (is_here_ || client_->answers_on(host)) {
    throw BadOption(fmt::format("the job {} has been removed", name_));
  }
  throw Unreachable(fmt::format("no worker answers for the job {}, which is kept in {} on {}",
                                name_, folder, host));
}

Dict JobHandle::status() const { return ask({{"ask", "status"}}).as<Dict>(); }

std::optional<Dict> JobHandle::await(const std::function<bool(const Dict&)>& is_awaited,
                                     std::optional<Seconds> limit) const {
  const Time start = Clock::now();
  const Time deadline = limit ? start + to_duration(*limit) : Time::max();
  const Duration patience = to_duration(worker_wait_of(client_->options()));
  for (Time attended_at = start;;) {
    try {
      Dict now = status();
      if (is_awaited(now)) {
        return now;
      }
      if (now.at("state") == Value("waiting") && now.at("slurm_job") == Value("") &&
          Clock::now() - start > std::chrono::seconds(1)) {
        require_worker();
      }
      attended_at = Clock::now();
    } catch (const Unreachable&) {
      if (Clock::now() - attended_at > patience) {
        throw;
      }
    }
    if (Clock::now() >= deadline) {
      return std::nullopt;
    }
    // Look less often as the wait grows long.
    const Duration pause = std::clamp<Duration>((Clock::now() - start) / 10,
                                                std::chrono::milliseconds(5), bounds::heartbeat);
    for (const Time next = std::min(deadline, Clock::now() + pause); Clock::now() < next;) {
      std::this_thread::sleep_for(std::min<Duration>(bounds::tick, next - Clock::now()));
      Interruptible::check();
    }
  }
}

void JobHandle::require_worker() const {
  try {
    client_->require_worker();
  } catch (const Unreachable& error) {
    throw Unreachable(
        fmt::format("the job {} will go on when a worker starts, but {}", name_, error.what()));
  }
}

Value JobHandle::outcome() const { return std::move(ask({{"ask", "outcome"}}).items()->at(0)); }

bool JobHandle::cancel(const std::string& reason) const {
  return ask({{"ask", "cancel"}, {"reason", reason}}).as<bool>();
}

std::string JobHandle::read_log(std::uint64_t& position, bool waits) const {
  std::string text;
  const auto read = [&] {
    const Value part = ask({{"ask", "log"}, {"from", position}});
    position = part.at("end").as<std::uint64_t>();
    text = os::as_text(part.at("text").as<Bytes>());
    return !text.empty();
  };
  if (!read() && waits) {
    await([&](const Dict& now) { return read() || has_stopped(now); });
  }
  return text;
}

void JobHandle::withdraw() const {
  await(has_stopped);
  ask({{"ask", "withdraw"}});
}

void JobHandle::remove() const {
  // A driver outlives its job's end while it stops the tasks.
  await([](const Dict& now) { return !has_ended(now) || has_stopped(now); });
  ask({{"ask", "remove"}});
}

}  // namespace callsign::driver
