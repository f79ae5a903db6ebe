#pragma once

#include "client/future_state.hpp"

#include <callsign/cluster.hpp>

namespace callsign::python {

/// Incremented in a forked child, which has none of a cluster's threads.
inline std::atomic<int> forks = 0;

/// Holds an object that belongs to a cluster, which a forked child must neither use nor destroy.
template <class T>
class InThisProcess {
 public:
  explicit InThisProcess(T held) : held_(std::make_unique<T>(std::move(held))) {}
  InThisProcess(InThisProcess&&) noexcept = default;
  ~InThisProcess() {
    if (forks_then_ != forks) {
      std::ignore = held_.release();
    }
  }

  T& get() const {
    if (forks_then_ != forks) {
      throw BadOption("a cluster can't be used after a fork; open another in the child");
    }
    return *held_;
  }

 private:
  std::unique_ptr<T> held_;
  int forks_then_ = forks;
};

using ActorHandle = InThisProcess<Actor>;
using ClusterHandle = InThisProcess<Cluster>;
using PythonJob = InThisProcess<Job>;

struct Task {
  explicit Task(std::shared_ptr<detail::AnyFuture::State> made) : state(std::move(made)) {}

  detail::AnyFuture::State* operator->() const { return state.get().get(); }

  InThisProcess<std::shared_ptr<detail::AnyFuture::State>> state;
};

/// Waits without the GIL, and lets Ctrl-C through. Returns whether the future is done.
bool wait_for(detail::AnyFuture::State& state, std::optional<double> seconds);

/// The type that the caller's own copy of the function gives its result, or each of its items.
const Type& result_type(const Signature* own);

}  // namespace callsign::python
