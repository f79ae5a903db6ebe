#include "jobs/call_job.hpp"

#include "client/driver.hpp"
#include "files/checkpoint.hpp"
#include "files/folder_checkpoint.hpp"
#include "os/background.hpp"
#include "terminal/table.hpp"

#include <fmt/core.h>

namespace callsign::cli {
namespace {

/// Keeps in the job's folder what another driver would need in order to go on.
class JobListener final : public driver::TaskListener {
 public:
  JobListener(JobAttempt& attempt, driver::Driver& driver) : attempt_(attempt), driver_(driver) {}

  void sending(wire::Call& /*call*/, std::string_view /*worker*/) override {}
  void printed(const wire::Attempt& /*attempt*/, wire::Payload /*text*/) override {}
  void reported(const wire::Attempt& attempt, wire::Payload /*metrics*/) override {
    driver_.acknowledger(attempt)();
  }

  void checkpointed(const wire::Attempt& attempt, wire::Payload checkpoint,
                    std::shared_ptr<const files::FolderCheckpoint> folder) override {
    files_.post([path = attempt_.folder().checkpoint_path(), checkpoint = std::move(checkpoint),
                 folder = std::move(folder), acknowledge = driver_.acknowledger(attempt)] {
      try {
        files::Checkpoint::from_value(folder ? folder->to_value() : wire::decode_value(checkpoint))
            .save(path);
      } catch (const std::exception& error) {
        say(fmt::format("callsign: a checkpoint is only in memory: {}", error.what()));
      }
      acknowledge();
    });
  }

  /// This waits for the disk, since the child must not start first.
  void may_not_repeat() override {
    if (!std::exchange(is_unrepeatable_, true)) {
      attempt_.update([](JobFolder::Progress& progress) { progress.may_repeat = false; });
    }
  }

 private:
  JobAttempt& attempt_;
  driver::Driver& driver_;
  bool is_unrepeatable_ = false;
  os::BackgroundThread files_;
};

wire::Payload last_checkpoint(const JobFolder& folder) {
  try {
    return std::filesystem::exists(folder.checkpoint_path())
               ? wire::encode_value(files::Checkpoint::load(folder.checkpoint_path()).to_value())
                     .copy()
               : wire::Payload();
  } catch (const BadFile& error) {
    say(fmt::format("callsign: the job starts over: {}", error.what()));
    return {};
  }
}

/// The retries and the time that earlier attempts have used are gone.
CallOptions what_is_left(JobAttempt& attempt, const driver::TaskOptions& options) {
  CallOptions left{.retries = options.retries - attempt.progress().losses};
  if (options.timeout && attempt.progress().attempts > 1) {
    const Seconds submitted_at(attempt.folder().description().at("submitted_at").as<double>());
    left.timeout =
        *options.timeout + submitted_at - std::chrono::system_clock::now().time_since_epoch();
    if (left.timeout <= Seconds(0)) {
      throw TaskTimeout(fmt::format("the job has not finished within its timeout of {:g} s",
                                    options.timeout->count()));
    }
  }
  return left;
}

}  // namespace

void drive_call(JobAttempt& attempt, const Cluster& cluster, const detail::PinnedFunction& function,
                List arguments) {
  using driver::Driver;
  const CallOptions left =
      what_is_left(attempt, driver::TaskOptions::from(Driver::options_of(cluster), function));
  driver::Supervision supervision{std::make_shared<JobListener>(attempt, Driver::of(cluster)),
                                  static_cast<std::uint32_t>(attempt.progress().attempts - 1),
                                  last_checkpoint(attempt.folder())};
  const std::shared_ptr<driver::FutureState> call =
      Driver::call(cluster.options(left), function, {std::move(arguments)},
                   {.by_value = true, .supervision = &supervision, .is_arranged = true})
          .state;
  for (bool is_suspended = false; !call->wait(bounds::tick);) {
    if (attempt.is_stopped() && attempt.folder().has_ended()) {
      return;
    }
    if (attempt.is_stopped() && !std::exchange(is_suspended, true)) {
      Driver::of(cluster).suspend(call->task());
    }
  }
  try {
    attempt.succeed(call->value());
  } catch (const Error& error) {
    // An exception is the task's own answer, even during a drain.
    if (!attempt.is_stopped() || error.kind() == ErrorKind::task_failed) {
      attempt.fail(error.kind(), error.what(), call->cause ? call->cause->exception : "");
    }
  }
}

}  // namespace callsign::cli
