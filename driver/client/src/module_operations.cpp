#include "module_operations.hpp"

#include "client/driver.hpp"

#include <callsign/operations.hpp>

namespace callsign::driver {
namespace {

using detail::Operation;

Value start_call(const Cluster& own, Operation operation, const List& operands) {
  const Cluster cluster = Driver::with_options(own, detail::options_from(operands.at(4)));
  Arguments arguments{operands.at(2).as<List>()};
  for (auto& [name, value] : operands.at(3).as<std::vector<std::pair<std::string, Value>>>()) {
    arguments.keywords.push_back({std::move(name), std::move(value)});
  }
  auto name = operands.at(1).as<std::string>();
  std::optional<Actor> actor;
  if (const Value& handle = operands.at(5); !handle.is_none()) {
    actor = Driver::actor_of(cluster, handle);
    name = handle.content_of(detail::actor_tag)->items()->at(0).as<std::string>() + "." + name;
  }
  const CallMode how{
      operation == Operation::stream
          ? CallMode::As::stream
          : (operation == Operation::actor ? CallMode::As::actor : CallMode::As::call),
      operation == Operation::submit_by_value, false, actor ? &*actor : nullptr};
  const SubmittedCall call =
      Driver::call(cluster, Driver::of(cluster).pin(name), std::move(arguments), how);
  if (operation == Operation::actor) {
    return Driver::actor_of(cluster, name, call.state);
  }
  if (operation == Operation::stream) {
    // Destroying the last copy of the Stream cancels the call.
    return Ref({std::make_shared<Stream>(Driver::stream_of(cluster, call)), call.state.get()});
  }
  return Ref(call.state);
}

Value wait_for_any(Driver& driver, const List& operands) {
  std::vector<detail::AnyFuture> futures;
  for (const Ref& ref : operands.at(1).as<std::vector<Ref>>()) {
    futures.emplace_back(driver.future_of(ref));
  }
  const std::optional<Seconds> limit(operands.at(2).as<std::optional<double>>());
  if (futures.size() == 1) {
    return FutureState::of(futures[0])->wait(limit) ? Value(0) : Value();
  }
  detail::CompletionQueue queue;
  for (std::size_t position = 0; position < futures.size(); ++position) {
    if (futures[position].done()) {
      return position;
    }
    queue.watch(futures[position], position);
  }
  return futures.empty() ? Value() : to_value(queue.next(limit));
}

}  // namespace

Value serve_module(const Cluster& cluster, const Value& operation) {
  const List& operands = *operation.items();
  Driver& driver = Driver::of(cluster);
  const Value& first = operands.at(1);
  switch (const auto asked = static_cast<Operation>(operands.at(0).as<int>())) {
    case Operation::submit:
    case Operation::submit_by_value:
    case Operation::stream:
    case Operation::actor:
      return start_call(cluster, asked, operands);
    case Operation::put:
      return first.kind() == Value::Kind::reference ? first : driver.put(first, true, true);
    case Operation::share:
      return driver.share(first, true);
    case Operation::get:
      return driver.future_of(first.as<Ref>())->value();
    case Operation::cancel:
      return driver.future_of(first.as<Ref>())->cancel();
    case Operation::next_item: {
      const std::optional<Value> item = driver.future_of(first.as<Ref>())->take_item();
      return item ? List{*item} : List();
    }
    case Operation::release:
      Driver::actor_of(cluster, first).release();
      return {};
    case Operation::wait_any:
      return wait_for_any(driver, operands);
  }
  throw BadOption("a module asks its cluster for something that this Callsign doesn't have");
}

}  // namespace callsign::driver
