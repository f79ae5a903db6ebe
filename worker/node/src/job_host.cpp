#include "job_host.hpp"

#include "node/worker.hpp"
#include "text/utf8.hpp"
#include "wire/value_codec.hpp"

#include <callsign/convert.hpp>

#include <fmt/core.h>

#include <csignal>
#include <random>

namespace callsign::worker {
namespace {

constexpr std::chrono::seconds look_interval{1};
constexpr std::size_t max_unanswered = 1024;

/// Leaves the request only the workers that the job's driver can't find in this directory.
void drop_known_workers(Dict& question, const ClusterDirectory& cluster) {
  Dict request = question.at("request").as<Dict>();
  List workers = cluster.service() ? List() : request.at("workers").as<List>();
  for (const WorkerRecord& record : cluster.records()) {
    std::erase_if(workers,
                  [&](const Value& worker) { return worker.at("id") == Value(record.id); });
  }
  request.set("workers", std::move(workers));
  question.set("request", std::move(request));
}

Dict refusal(ErrorKind kind, const std::string& reason) {
  return {{"error_kind", static_cast<int>(kind)}, {"error", mend_utf8(reason)}};
}

/// `started` gets a job that the question has added.
Dict answer_from_files(const JobHost::Settings& settings, bool has_room,
                       const wire::Payload& encoded, std::optional<JobFolder>& started) {
  try {
    Dict question = wire::decode_value(encoded).as<Dict>();
    const bool starts = question.at("ask") == Value("start");
    if (starts && !has_room) {
      throw LimitExceeded(
          fmt::format("it is stopping, or drives {} jobs", bounds::max_hosted_jobs));
    }
    if (starts) {
      drop_known_workers(question, settings.cluster.value());
    }
    const JobStore store(settings.store);
    Value value = store.answer(question);
    started = starts ? store.find(question.at("name").as<std::string>()) : std::nullopt;
    return {{"value", std::move(value)}};
  } catch (const Error& error) {
    return refusal(error.kind(), error.what());
  } catch (const std::exception& error) {
    return refusal(ErrorKind::bad_file, error.what());
  }
}

/// The directory is shared if it has this worker's record. Otherwise only a worker can give a
/// result.
bool is_own_job_over(const JobHost::Settings& settings, const std::string& worker, bool is_late) {
  const std::size_t slash = settings.own_job.find('/');
  if (slash == std::string::npos ||
      !std::filesystem::exists(settings.cluster->record_path(worker))) {
    return false;
  }
  const std::optional<JobFolder> job =
      JobStore(settings.store).find(settings.own_job.substr(0, slash));
  return job && job->description().at("id") == Value(settings.own_job.substr(slash + 1))
             ? !job->has_driver()
             : is_late;
}

/// So that a few workers try to take each job over, however many there are.
bool is_this_workers_turn(const ClusterDirectory& cluster) {
  constexpr std::size_t trying = 4;
  const std::size_t workers = os::entries_of(cluster.record_path("any").parent_path()).size();
  return workers <= trying || std::random_device()() % workers < trying;
}

}  // namespace

JobHost::JobHost(Settings settings, const transport::ClusterKey& key, transport::EventLoop& loop,
                 Log& log)
    : settings_(std::move(settings)), key_(key.text()), to_loop_(loop.poster()), log_(log) {
  if (settings_.cluster) {
    files_.emplace();
  }
}

void JobHost::stop() {
  drain(Clock::now());
  // Each needs a moment to note that it was told to stop.
  const Time deadline = std::max(drain_deadline_.value(), Clock::now() + bounds::linger_time);
  for (auto& [folder, process] : drivers_) {
    process.wait_until(deadline);
  }
  drivers_.clear();
}

bool JobHost::has_room() const {
  return worker_ && !drain_deadline_ && drivers_.size() < bounds::max_hosted_jobs;
}

bool JobHost::has_process(pid_t pid) const {
  return std::ranges::any_of(drivers_,
                             [&](const auto& entry) { return entry.second.pid() == pid; });
}

void JobHost::answer(const wire::Question& question, std::function<void(wire::Answer)> reply) {
  if (!files_) {
    return reply({question.number,
                  wire::encode_value(refusal(ErrorKind::bad_option, private_cluster_has_no_jobs))});
  }
  if (unanswered_ >= max_unanswered) {
    throw LimitExceeded("too many questions about jobs are waiting");
  }
  ++unanswered_;
  files_->post([this, settings = settings_, to_loop = to_loop_, room = has_room(),
                question = question, reply = std::move(reply)] {
    std::optional<JobFolder> started;
    wire::Answer answer{question.number};
    try {
      answer.value = wire::encode_value(answer_from_files(settings, room, question.value, started));
    } catch (const std::exception& error) {
      answer.value = wire::encode_value(refusal(ErrorKind::limit_exceeded, error.what()));
    }
    to_loop([this, started, answer, reply] {
      --unanswered_;
      reply(answer);
      if (started) {
        start_driver(*started);
      }
    });
  });
}

void JobHost::tick() {
  last_busy_ = drivers_.empty() ? last_busy_ : Clock::now();
  for (auto entry = drivers_.begin(); entry != drivers_.end();) {
    const std::optional<os::ExitStatus> status = entry->second.poll();
    if (status && !status->succeeded()) {
      log_.note(
          fmt::format("the driver of the job in {} {}", entry->first.string(), status->describe()));
    }
    entry = status ? drivers_.erase(entry) : std::next(entry);
  }
  if (files_ && has_room() && Clock::now() >= look_at_ && !files_->is_busy()) {
    look_at_ = Clock::now() + look_interval;
    look_for_jobs();
  }
}

void JobHost::look_for_jobs() {
  const bool is_late = Clock::now() - started_at_ > bounds::launch_time + bounds::driverless_time;
  files_->post([this, settings = settings_, to_loop = to_loop_, id = worker_->id, is_late] {
    std::vector<JobFolder> jobs = JobStore(settings.store).live();
    const bool is_over = jobs.empty() && is_own_job_over(settings, id, is_late);
    std::erase_if(jobs, [&](const JobFolder& job) {
      return job.has_driver() || !is_this_workers_turn(*settings.cluster);
    });
    to_loop([this, jobs, is_over] {
      has_served_its_job_ = is_over;
      for (const JobFolder& job : jobs) {
        start_driver(job);
      }
    });
  });
}

void JobHost::start_driver(const JobFolder& job) {
  if (!has_room() || drivers_.contains(job.path())) {
    return;
  }
  const auto as_bytes = [](const std::string& text) {
    return Bytes(os::as_bytes(text).begin(), os::as_bytes(text).end());
  };
  try {
    // Other users can read a command's arguments, so the key comes as input.
    const wire::Payload input =
        wire::encode_value(Dict{{"key", key_},
                                {"worker", worker_->to_value()},
                                {"own_job", settings_.own_job},
                                {"own_study", as_bytes(settings_.own_study)}})
            .in_segment();
    drivers_.try_emplace(job.path(), os::Command{.arguments = {"callsign", job_argument, job.path(),
                                                               settings_.cluster->path()},
                                                 .program = "/proc/self/exe",
                                                 .descriptors = {input.segment(), -1, -1},
                                                 .group = os::Command::Group::own_session,
                                                 .starts_in_background = true});
  } catch (const std::system_error& error) {
    log_.note(fmt::format("cannot start a job's driver: {}", error.what()));
  }
}

void JobHost::drain(Time deadline) {
  if (!drain_deadline_) {
    for (const auto& [folder, process] : drivers_) {
      process.signal(SIGTERM);
    }
  }
  drain_deadline_ = std::min(drain_deadline_.value_or(deadline), deadline);
}

}  // namespace callsign::worker
