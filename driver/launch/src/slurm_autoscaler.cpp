#include "launch/slurm_autoscaler.hpp"

#include "directory/job_store.hpp"
#include "launch/worker_command.hpp"
#include "os/memory.hpp"
#include "wire/value_codec.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

namespace callsign::driver {
namespace {

constexpr std::chrono::milliseconds look_interval{250};
constexpr std::chrono::seconds after_refusal{60};
constexpr std::chrono::seconds lull{10};
/// A worker that dies this soon after it starts has failed to start.
constexpr std::chrono::seconds infancy{60};

/// Encodes the command's words and then the script. They are bytes, since paths need not be UTF-8.
Value pack(const Submission& submission) {
  List words;
  for (const std::string& word : submission.command + Words{submission.script}) {
    words.emplace_back(Bytes(os::as_bytes(word).begin(), os::as_bytes(word).end()));
  }
  return words;
}

Submission unpack(const Value& packed) {
  Words words;
  for (const Value& word : *packed.items()) {
    words.emplace_back(os::as_text(word.as<Bytes>()));
  }
  return {{words.begin(), words.end() - 1}, words.back()};
}

}  // namespace

os::Process SlurmAutoscaler::start(const ClusterDirectory& directory, const Settings& settings) {
  const wire::Payload packed =
      wire::encode_value(List{settings.least, settings.at_first, settings.most, settings.token,
                              pack(settings.steady), pack(settings.spare)})
          .in_segment();
  return os::Process({.arguments = {find_command(), autoscaler_argument, directory.path()},
                      .descriptors = {packed.segment(), -1, -1},
                      .group = os::Command::Group::own_session});
}

void SlurmAutoscaler::run(const ClusterDirectory& directory) {
  const List fields = wire::decode_value(wire::Payload(os::map_file(STDIN_FILENO))).as<List>();
  SlurmAutoscaler(directory,
                  {fields.at(0).as<int>(), fields.at(1).as<int>(), fields.at(2).as<int>(),
                   fields.at(3).as<std::string>(), unpack(fields.at(4)), unpack(fields.at(5))})
      .keep();
}

SlurmAutoscaler::SlurmAutoscaler(const ClusterDirectory& directory, Settings settings)
    : directory_(directory), settings_(std::move(settings)) {}

void SlurmAutoscaler::keep() {
  Time queue_read_at{};
  Time changed_at = Clock::now();
  for (; files_.keep(settings_.token); std::this_thread::sleep_for(look_interval)) {
    read_records();
    const std::size_t before = jobs_.size();
    try {
      // The controller serves many users, so poll less often the longer nothing changes.
      const Time now = Clock::now();
      if (!jobs_.empty() && now - queue_read_at > std::min<Duration>((now - changed_at) / 4,
                                                                     std::chrono::seconds(30))) {
        queue_read_at = now;
        read_queue();
      }
      changed_at = jobs_.size() != before ? now : changed_at;
      if (failures_ >= bounds::max_job_failures) {
        cancel_jobs(true);
        return files_.give_up(
            fmt::format("the pool submits no more jobs, since {} in a row have failed. Mend that, "
                        "and run `callsign up` again. The last: {}",
                        failures_, last_failure_));
      }
      resize();
    } catch (const std::exception&) {
      continue;  // The controller, or the file server, may be restarting.
    }
    changed_at = jobs_.size() != before ? Clock::now() : changed_at;
  }
  cancel_jobs(false);
}

void SlurmAutoscaler::cancel_jobs(bool spare_serving) const {
  Words ids;
  for (const auto& [id, job] : jobs_) {
    if (!spare_serving || !job.served_from) {
      ids.push_back(id);
    }
  }
  SlurmQueue::cancel(ids);
}

void SlurmAutoscaler::read_records() {
  worker_of_job_.clear();
  for (const WorkerRecord& record : directory_.records()) {
    worker_of_job_[record.job] = record.id;
  }
  for (auto& [id, job] : jobs_) {
    const bool serves = worker_of_job_.contains(id);
    job.served_from = serves && !job.served_from ? Clock::now() : job.served_from;
    job.is_pending = job.is_pending && !serves;
    // A draining worker withdraws its record, so its replacement can be submitted from then on.
    job.is_leaving = job.is_cancelled || (job.served_from && !serves);
    any_has_served_ = any_has_served_ || serves;
    if (job.served_from && (job.is_leaving || Clock::now() - *job.served_from > infancy) &&
        *job.served_from > failed_at_) {
      failures_ = 0;
    }
  }
}

void SlurmAutoscaler::read_queue() {
  const std::map<std::string, SlurmQueue::Job> queued = queue_.jobs();
  read_records();
  for (auto entry = jobs_.begin(); entry != jobs_.end();) {
    auto& [id, job] = *entry;
    if (const auto found = queued.find(id); found != queued.end()) {
      job.is_pending = found->second.is_pending;
      ++entry;
      continue;
    }
    const bool has_died = worker_of_job_.contains(id);
    if (has_died) {
      directory_.withdraw(worker_of_job_.at(id));
    }
    if (!job.is_cancelled &&
        (!job.served_from || (has_died && Clock::now() - *job.served_from < infancy))) {
      count_failure(fmt::format("job {} has ended{}", id, queue_.log_of(id)));
    }
    entry = jobs_.erase(entry);
  }
}

void SlurmAutoscaler::resize() {
  const auto for_backlog = static_cast<int>(
      std::min(files_.wanted_workers(), static_cast<std::uint64_t>(settings_.most)));
  // A detached job needs a worker to host its driver, which then asks for more.
  const int for_detached = JobStore(directory_.path()).live().empty() ? 0 : 1;
  const int wanted = std::max(
      {for_backlog, for_detached, settings_.least, any_has_served_ ? 0 : settings_.at_first});
  int staying = 0;
  int steady = 0;
  for (const auto& [id, job] : jobs_) {
    staying += job.is_leaving ? 0 : 1;
    steady += !job.is_leaving && job.is_steady ? 1 : 0;
  }
  // Don't cancel pending jobs, and lose their queue position, in a short lull between batches.
  needed_all_at_ = staying <= wanted ? Clock::now() : needed_all_at_;
  for (auto job = jobs_.rbegin();
       job != jobs_.rend() && staying > wanted && Clock::now() - needed_all_at_ > lull; ++job) {
    if (job->second.is_pending && !job->second.is_steady && !job->second.is_cancelled) {
      SlurmQueue::cancel({job->first});
      job->second.is_cancelled = true;
      --staying;
    }
  }
  for (; (staying < wanted || (steady < settings_.least && staying < settings_.most)) &&
         Clock::now() >= submit_from_ && files_.keep(settings_.token);
       ++staying) {
    const bool is_steady = steady++ < settings_.least;
    try {
      jobs_.emplace(SlurmQueue::submit(is_steady ? settings_.steady : settings_.spare),
                    Job{is_steady});
      any_was_accepted_ = true;
      queue_.prune_logs();
    } catch (const Unreachable& error) {
      // If other jobs are queued, a refusal means a job limit or a passing fault, not a failure.
      if (jobs_.empty()) {
        count_failure(error.what());
      }
      submit_from_ = any_was_accepted_ ? Clock::now() + after_refusal : submit_from_;
    }
  }
}

void SlurmAutoscaler::count_failure(const std::string& what) {
  last_failure_ = what;
  failed_at_ = Clock::now();
  submit_from_ = failed_at_ + std::chrono::seconds(++failures_);
}

}  // namespace callsign::driver
