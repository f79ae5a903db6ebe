#include "simulation/parent.hpp"

#include "schedule/child_messages.hpp"

namespace callsign::simulation {
namespace {

using RequestKind = wire::Request::Kind;

const std::string& fingerprint_of(std::uint32_t function) {
  static const std::vector<std::string> all = [] {
    std::vector<std::string> made;
    for (const CatalogEntry& entry : functions()) {
      made.push_back(entry.signature.fingerprint());
    }
    return made;
  }();
  return all.at(function);
}

}  // namespace

std::uint64_t Parent::add_child(std::uint32_t function) {
  const Task& parent = world_.tasks[task_];
  Task child{parent.driver, function, 10us};
  child.levels = function < function_count ? parent.levels - 1 : 0;
  child.fan = parent.fan;
  child.has_endless_leaves = parent.has_endless_leaves;
  child.parent = task_;
  child.submitted = true;
  child.options.cpus = function == method_function ? 0 : 1;
  world_.shape_child(child);
  world_.tasks.push_back(child);
  return world_.tasks.size() - 1;
}

void Parent::submit(std::uint64_t child, std::uint64_t actor) {
  Task& task = world_.tasks[child];
  driver::ChildCall call{function_names.at(task.function),
                         fingerprint_of(task.function),
                         "build",
                         task.options,
                         {},
                         actor};
  if (handle_ != 0 && actor == 0 && task.levels > 0) {
    task.given_actor = actor_;
    call.inputs.push_back({handle_, wire::References::Found::As::actor});
  }
  requests_.push_back({RequestKind::submit, child + 1, call.encode(), payload_of(child)});
}

void Parent::use_actor() {
  const Task& task = world_.tasks[task_];
  if (task.given_actor) {
    actor_ = *task.given_actor;
    handle_ = first_spare_number + ++world_.spare_numbers;
    requests_.push_back({RequestKind::adopt, handle_, wire::encode_value(0)});
  } else if (task.style == Task::Style::builds_actor) {
    actor_ = add_child(constructor_function);
    submit(actor_, 0);
    handle_ = actor_ + 1;
  } else {
    return;
  }
  const std::uint64_t call = add_child(method_function);
  world_.tasks[call].actor = actor_;
  submit(call, handle_);
  awaited_.emplace(call + 1, call);
}

std::vector<wire::Request> Parent::next_requests() {
  const Task& task = world_.tasks[task_];
  if (!std::exchange(has_begun_, true)) {
    use_actor();
  }
  while (submitted_ < task.fan && !(task.style == Task::Style::waits_for_each && waits())) {
    const std::uint64_t child = add_child(task.function);
    submit(child, 0);
    if (task.style == Task::Style::forwards && submitted_ == 0) {
      world_.tasks[child].answers_for = task.answers_for.value_or(task_);
      requests_.push_back({RequestKind::forward, child + 1});
    } else if (task.style != Task::Style::forwards && task.style != Task::Style::leaves_them) {
      awaited_.emplace(child + 1, child);
    }
    ++submitted_;
  }
  return std::exchange(requests_, {});
}

void Parent::take(const wire::Reply& reply) {
  const auto awaited = awaited_.extract(reply.number);
  if (!awaited) {
    return;
  }
  if (reply.kind == wire::Reply::Kind::stored) {
    const std::uint64_t fetch = first_spare_number + ++world_.spare_numbers;
    requests_.push_back({RequestKind::fetch, fetch, wire::encode_value(reply.number)});
    awaited_.emplace(fetch, awaited.mapped());
    return;
  }
  require(reply.kind == wire::Reply::Kind::failure ||
              number_in(reply.value) == world_.answer_of(awaited.mapped()),
          "a parent got a wrong value");
  if (world_.time.one_in(2)) {
    requests_.push_back({RequestKind::drop, 0, wire::encode_value(List{awaited.mapped() + 1})});
  }
}

}  // namespace callsign::simulation
