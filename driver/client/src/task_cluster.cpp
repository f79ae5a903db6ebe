#include "client/task_cluster.hpp"

#include "client/driver.hpp"
#include "module_operations.hpp"
#include "signature/check.hpp"
#include "task_relay.hpp"

namespace callsign::driver {
namespace {

bool has_reference(const Value& value) {
  if (const auto* tagged = value.get_if<Tagged>()) {
    return has_reference(tagged->content());
  }
  if (const auto* dict = value.get_if<Dict>()) {
    return std::ranges::any_of(
        *dict, [](const Dict::Entry& entry) { return has_reference(entry.second); });
  }
  const List* items = value.items();
  return items != nullptr ? std::ranges::any_of(*items, has_reference)
                          : value.kind() == Value::Kind::reference;
}

/// Whether the check of the child's result would do for its parent's.
bool checks_as_much(const Signature& child, const Signature& parent) {
  return parent.result.kind == Type::Kind::any ||
         (parent.variables.empty() && type_text(child.result) == type_text(parent.result));
}

class TaskCalls final : public NestedCalls {
 public:
  explicit TaskCalls(std::shared_ptr<TaskRelay> relay)
      : relay_(std::move(relay)), cluster_(Driver::cluster_of(std::make_shared<Driver>(relay_))) {}

  const Cluster& cluster() const { return cluster_; }

  Ref adopt(std::uint64_t position) override { return Ref(relay_->adopt(position)); }

  bool resolve(Value& result, const Signature& signature, bool may_forward) override {
    if (const auto* ref = may_forward ? result.get_if<Ref>() : nullptr) {
      const std::shared_ptr<FutureState> future = Driver::of(cluster_).future_of(*ref);
      const PinnedFunction* child = future->function();
      if (child != nullptr && child->role != Role::constructor && !child->signature.yields() &&
          checks_as_much(child->signature, signature)) {
        relay_->forward(*future);
        return false;
      }
    }
    if (has_reference(result)) {
      result = with_values(result);
    }
    return true;
  }

  Value serve(const Value& operation) override { return serve_module(cluster_, operation); }
  void end_call() override { relay_->end_call(); }
  void close() override { relay_->close(); }

 private:
  Value with_values(const Value& result) const {
    wire::References references;
    const wire::Payload payload = wire::encode_value(result, &references);
    List values;
    for (const auto& [referent, as] : references.found) {
      if (as != wire::References::Found::As::value) {
        throw NotData(
            "a task can't return an actor or a handle; it can pass one to its children, or return "
            "their futures");
      }
      values.push_back(Driver::of(cluster_).future_of(Ref(referent))->value());
    }
    return wire::decode_value(payload, values);
  }

  std::shared_ptr<TaskRelay> relay_;
  Cluster cluster_;
};

}  // namespace

OpenNestedCalls connect_to_parent_driver(std::shared_ptr<DriverLink> link) {
  return [channel = RelayChannel::start(std::move(link))] {
    return std::make_shared<TaskCalls>(TaskRelay::open(channel));
  };
}

const Cluster& cluster_of(NestedCalls& calls) { return static_cast<TaskCalls&>(calls).cluster(); }

}  // namespace callsign::driver
