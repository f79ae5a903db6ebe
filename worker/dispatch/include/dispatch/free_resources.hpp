#pragma once

#include "wire/messages.hpp"

#include <optional>
#include <vector>

namespace callsign::worker {

/// An executor's CPUs and GPUs. They are fixed at its start, since libraries read them only once.
struct ExecutorResources {
  std::uint32_t cpus = 1;
  /// Positions in the worker's list of GPUs.
  std::vector<std::uint32_t> gpus{};
  /// The share of each of those GPUs, in thousandths.
  std::uint32_t gpu_share = 0;
  /// What an actor with no whole CPU holds of one, in thousandths.
  std::uint32_t cpu_share = 0;

  bool suits(const wire::Call& call) const {
    return cpus == std::max(call.cpus, 1U) &&
           gpus.size() * gpu_share == amount_of(call.resources, gpu_resource);
  }
};

/// What is left of a worker's CPUs, GPUs and other resources.
class FreeResources {
 public:
  explicit FreeResources(const wire::Capacity& capacity);
  /// Of the capacity's GPUs, only those that are `allotted` are free.
  FreeResources(const wire::Capacity& capacity, const ExecutorResources& allotted);

  /// The whole CPUs that are free.
  std::uint32_t cpus() const {
    return static_cast<std::uint32_t>(
        std::max<std::int64_t>(cpus_ - cpus_for_shares(cpu_shares_), 0));
  }
  /// What has been taken: whole CPUs, and thousandths besides those.
  std::uint32_t taken_cpus() const { return static_cast<std::uint32_t>(capacity_cpus_ - cpus_); }
  std::uint32_t taken_cpu_shares() const { return static_cast<std::uint32_t>(cpu_shares_); }
  /// The most that one call could get. Shares of different GPUs don't add up.
  Resources largest_request() const;
  /// Empty if the call doesn't fit. Shares are packed, to leave whole GPUs free.
  std::optional<ExecutorResources> allot(const wire::Call& call) const;
  bool has_gpus(const ExecutorResources& allotted) const;

  /// Amounts that exceed what is free are clamped, except CPUs: a task that takes back the CPUs
  /// that it has lent doesn't wait for them, so they are owed until other tasks end.
  void take(const ExecutorResources& allotted, const Resources& resources);
  void give(const ExecutorResources& allotted, const Resources& resources);
  /// Sets aside as much of a call's needs as is free, so that later calls can't starve it.
  void reserve(const wire::Call& call, bool with_cpus);
  /// Caps the free share of each GPU at its free share in `other`.
  void limit_gpus_to(const FreeResources& other);

 private:
  std::int64_t capacity_cpus_;
  std::int64_t cpus_;
  std::int64_t cpu_shares_ = 0;
  /// Includes the sum of the GPUs' free shares.
  Resources resources_;
  std::vector<std::uint32_t> gpus_;
};

}  // namespace callsign::worker
