#include "nesting.hpp"

#include "executor/executor.hpp"
#include "link/replies.hpp"
#include "os/process.hpp"

#include <fmt/core.h>

namespace callsign::worker {

class Nesting::Link final : public DriverLink {
 public:
  explicit Link(NodeLink& node) : node_(node) {}

  void send(const wire::Request& request) override {
    // A forked child may destroy a reference, but the rings are not its to write.
    if (is_forked_from_executor()) {
      return;
    }
    try {
      node_.request(request);
    } catch (const std::system_error& error) {
      throw LimitExceeded(fmt::format("a task's call could not be sent: {}", error.what()));
    }
  }

  std::optional<wire::Reply> receive(Duration limit) override {
    const bool may_have_one =
        limit == Duration(0) || os::wait_readable(reply_descriptor, Clock::now() + limit);
    return may_have_one ? receive_reply(reply_descriptor) : std::nullopt;
  }

  bool is_cancelled() override {
    const std::lock_guard lock(mutex_);
    return task_ != nullptr && task_->cancelled();
  }

  void follow(const TaskContext* task) {
    const std::lock_guard lock(mutex_);
    task_ = task;
  }

 private:
  NodeLink& node_;
  std::mutex mutex_;
  const TaskContext* task_ = nullptr;
};

std::shared_ptr<NestedCalls> Nesting::calls() {
  if (connect_ == nullptr || is_forked_from_executor()) {
    throw BadOption("only a task's own process can make calls on its cluster");
  }
  const std::lock_guard lock(mutex_);
  if (!open_) {
    link_ = std::make_shared<Link>(node_);
    open_ = connect_(link_);
  }
  if (!calls_) {
    calls_ = open_();
    is_open_ = true;
  }
  return calls_;
}

void Nesting::follow(const TaskContext* task) {
  if (is_open_) {
    link_->follow(task);
  }
}

void Nesting::end_call(bool goes_on) {
  if (!is_open_) {
    return;
  }
  const std::lock_guard lock(mutex_);
  if (goes_on) {
    calls_->end_call();
  } else {
    is_open_ = false;
    std::exchange(calls_, nullptr)->close();
  }
}

}  // namespace callsign::worker
