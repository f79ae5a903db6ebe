#pragma once

#include "future_services.hpp"
#include "schedule/scheduler.hpp"

namespace callsign::driver {

/// The services of a driver's own loop.
struct LoopServices final : detail::FutureServices {
  using Work = std::function<void(Scheduler&)>;

  /// Runs the work on the loop, after what was submitted before. False if the cluster is closed.
  bool post(Work work) {
    const std::lock_guard lock(mutex);
    if (to_loop) {
      to_loop(std::move(work));
    }
    return static_cast<bool>(to_loop);
  }

  void cancel(wire::TaskId task) override {
    post([task](Scheduler& scheduler) { scheduler.cancel(task); });
  }
  void item_taken(wire::TaskId task) override {
    post([task](Scheduler& scheduler) { scheduler.item_taken(task); });
  }
  bool fetch(const std::shared_ptr<State>& stored, const std::shared_ptr<State>& into) override {
    if (!stored->name) {
      into->settle(read_unread(stored->note->unread_entry));
      return true;
    }
    return post(
        [stored, into](Scheduler& scheduler) { scheduler.objects().want(stored->name, into); });
  }
  void want(wire::TaskId task) override {
    post([task](Scheduler& scheduler) { scheduler.want_result(task); });
  }
  void release_actor(wire::TaskId constructor) override {
    post([constructor](Scheduler& scheduler) { scheduler.release_actor(constructor); });
  }
  void drop_actor(wire::TaskId constructor) override { release_actor(constructor); }
  void poll_inline(const State& future, std::optional<Duration> limit) override {
    if (const std::unique_lock alone(poll_mutex, std::try_to_lock); alone && poll) {
      poll(future, limit);
    }
  }

  /// For a cached result that was found, and not read before the cluster closed.
  State::Settled read_unread(const std::string& entry) const {
    try {
      return State::Success{read_entry(entry), {}, 0, nullptr};
    } catch (const BadFile& error) {
      return State::Failure{ErrorKind::object_lost,
                            std::string("a cached result can't be read now that its cluster is "
                                        "closed, so make the call again: ") +
                                error.what()};
    }
  }

  /// Throws BadFile.
  std::function<wire::Payload(const std::string& entry)> read_entry;

  /// Both functions are empty once the cluster closes.
  std::mutex mutex;
  std::function<void(Work)> to_loop;
  std::mutex poll_mutex;
  std::function<void(const State& future, std::optional<Duration> limit)> poll;
};

}  // namespace callsign::driver
