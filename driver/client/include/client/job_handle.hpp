#pragma once

#include "client/job_client.hpp"
#include "schedule/request.hpp"

#include <callsign/job.hpp>

namespace callsign::driver {

/// What the copies of a Job share. The command and the Python bindings use it for what the public
/// API leaves out.
class JobHandle {
 public:
  JobHandle(std::shared_ptr<JobClient> client, Dict status);

  static Job job_of(std::shared_ptr<JobClient> client, Dict status);
  static JobHandle& of(const Job& job) { return *job.handle_; }
  /// Throws BadOption if there is no such job.
  static Job find(const std::shared_ptr<JobClient>& client, const std::string& name);
  /// Detaches a call of `function`, or a sweep of it, with the cluster's options. `work` has the
  /// request's other keys. A launcher may choose the `id`.
  static Job start(const Cluster& cluster, const std::string& name, const PinnedFunction& function,
                   Dict work, std::string id = "");
  static Job start_call(const Cluster& cluster, const std::string& name,
                        const PinnedFunction& function, Arguments arguments);

  const std::string& name() const { return name_; }
  /// As it was when the handle was made.
  const Dict& first_status() const { return first_status_; }
  Dict status() const;
  /// Whether it is kept in the cluster's directory.
  bool is_here() const { return is_here_; }

  /// Returns the first status that `is_awaited`, or nothing if the limit passes.
  std::optional<Dict> await(const std::function<bool(const Dict&)>& is_awaited,
                            std::optional<Seconds> limit = std::nullopt) const;
  static bool has_ended(const Dict& status) { return !status.at("ended_at").is_none(); }
  /// Whether its driver has gone too, so that its log is complete.
  static bool has_stopped(const Dict& status) {
    return has_ended(status) && !status.at("has_driver").as<bool>();
  }
  /// For a job that has ended: its result, or else its exception as bytes.
  Value outcome() const;
  bool cancel(const std::string& reason) const;
  /// Returns the next piece of the log, and moves `position` past it. If `waits`, it is empty only
  /// once no more can come.
  std::string read_log(std::uint64_t& position, bool waits) const;
  void remove() const;
  /// For a job that was refused before it began: the earlier one of its name stands again.
  void withdraw() const;

 private:
  Value ask(Dict question) const;
  void require_worker() const;

  std::shared_ptr<JobClient> client_;
  Dict first_status_;
  std::string name_;
  bool is_here_;
};

}  // namespace callsign::driver
