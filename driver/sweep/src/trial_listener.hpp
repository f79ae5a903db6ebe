#pragma once

#include "schedule/request.hpp"

#include <callsign/study.hpp>

#include <fmt/core.h>

#include <deque>
#include <mutex>

namespace callsign::driver {

/// The event for a new TrialEvent. Any other event is the number of a trial whose task has settled.
inline constexpr std::size_t trial_event = SIZE_MAX;

/// Messages from running trials. The cluster's thread posts them.
struct Mailbox {
  struct TrialEvent {
    /// For Kind::sent, the payload is the worker's id. Kind::exchange says that the checkpoint that
    /// ends a trial of population training is stored.
    enum class Kind : std::uint8_t { sent, checkpoint, metrics, output, exchange };

    std::uint64_t trial;
    Kind kind;
    wire::Attempt attempt;
    wire::Payload payload;
    std::shared_ptr<const files::FolderCheckpoint> folder{};
  };

  void post(TrialEvent event) {
    const std::lock_guard lock(mutex);
    trial_events.push_back(std::move(event));
    events.push(trial_event);
  }

  detail::CompletionQueue events;
  std::mutex mutex;
  std::deque<TrialEvent> trial_events;
};

/// Adds the trial's number and seed to its call, and posts the task's events to the mailbox.
class TrialListener final : public TaskListener {
 public:
  TrialListener(std::shared_ptr<Mailbox> mailbox, const Trial& trial)
      : mailbox_(std::move(mailbox)),
        number_(trial.number),
        seed_(trial.seed),
        parent_(trial.parent),
        has_progress_(trial.record.attempts > 1 || trial.parent) {}

  void sending(wire::Call& call, std::string_view worker) override {
    call.trial = static_cast<std::uint32_t>(number_) + 1;
    call.seed = seed_;
    mailbox_->post({number_, Kind::sent, call.attempt,
                    wire::Payload(os::Buffer::copy_of(os::as_bytes(worker)))});
  }
  void checkpointed(const wire::Attempt& attempt, wire::Payload checkpoint,
                    std::shared_ptr<const files::FolderCheckpoint> folder) override {
    has_progress_ = true;
    mailbox_->post({number_, Kind::checkpoint, attempt, std::move(checkpoint), std::move(folder)});
  }
  void reported(const wire::Attempt& attempt, wire::Payload metrics) override {
    has_progress_ = true;
    mailbox_->post({number_, Kind::metrics, attempt, std::move(metrics)});
  }
  void printed(const wire::Attempt& attempt, wire::Payload text) override {
    mailbox_->post({number_, Kind::output, attempt, std::move(text)});
  }
  std::string cache_setting() const override {
    return fmt::format("trial {} seed {} {}", number_, seed_, parent_ ? "continued" : "");
  }
  bool may_be_cached() const override { return !has_progress_; }

 private:
  using Kind = Mailbox::TrialEvent::Kind;

  std::shared_ptr<Mailbox> mailbox_;
  std::uint64_t number_;
  std::uint32_t seed_;
  std::optional<std::uint64_t> parent_;
  /// The study has reports or a checkpoint of it, which a cached result would lack.
  bool has_progress_;
};

}  // namespace callsign::driver
