#pragma once

#include "modules/nested_calls.hpp"
#include "modules/task_context.hpp"
#include "node_link.hpp"

#include <mutex>

namespace callsign::worker {

/// Gives an executor's tasks their NestedCalls. A task that makes no call pays nothing for it.
class Nesting {
 public:
  /// `connect` is null if this executor's tasks can make no calls.
  Nesting(NodeLink& node, ConnectNestedCalls connect) : node_(node), connect_(connect) {}

  bool is_open() const { return is_open_; }
  /// The running task's, or its actor's. Any thread may call this. Throws BadOption.
  std::shared_ptr<NestedCalls> calls();
  /// Says whose cancellation ends the waits for children. Null once that task has ended.
  void follow(const TaskContext* task);
  /// Call before a task's last report. An actor `goes_on` with its futures and handles.
  void end_call(bool goes_on);

 private:
  class Link;

  NodeLink& node_;
  ConnectNestedCalls connect_;
  std::atomic<bool> is_open_ = false;
  std::mutex mutex_;
  std::shared_ptr<Link> link_;
  OpenNestedCalls open_;
  std::shared_ptr<NestedCalls> calls_;
};

}  // namespace callsign::worker
