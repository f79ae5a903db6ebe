#pragma once

#include "wire/messages.hpp"

#include <optional>
#include <vector>

namespace callsign::worker {

/// What is fixed for an executor before it loads anything, since libraries read it only once.
struct Outfit {
  std::uint32_t cpus = 1;
  /// Positions in the worker's list of GPUs.
  std::vector<std::uint32_t> gpus{};
  /// Of each of those, in thousandths.
  std::uint32_t gpu_share = 0;

  bool suits(const wire::Call& call) const {
    return cpus == call.cpus && gpus.size() * gpu_share == amount_of(call.resources, gpu_resource);
  }
};

/// What is left of a worker's CPUs, GPUs and other resources.
class Ledger {
 public:
  explicit Ledger(const wire::Capacity& capacity);

  std::uint32_t cpus() const { return cpus_; }
  /// The most that one call could get. Shares of different GPUs don't add up.
  Resources largest_request() const;
  /// Empty if the call doesn't fit. Shares are packed, to leave whole GPUs free.
  std::optional<Outfit> outfit_for(const wire::Call& call) const;
  bool has_gpus(const Outfit& outfit) const;

  /// Taking more than there is leaves nothing.
  void take(const Outfit& outfit, const Resources& resources);
  void give(const Outfit& outfit, const Resources& resources);
  /// Sets aside what there is of a call's needs, so that younger calls can't keep it waiting.
  void reserve(const wire::Call& call, bool with_cpus);
  /// Leaves of each GPU no more than `other` has.
  void limit_gpus_to(const Ledger& other);

 private:
  std::uint32_t cpus_;
  /// Has GPUs too, as their sum.
  Resources resources_;
  std::vector<std::uint32_t> gpus_;
};

}  // namespace callsign::worker
