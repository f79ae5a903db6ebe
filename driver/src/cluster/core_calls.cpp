// What the caller's own thread does for a call, a put, a stream or an actor.
#include "cluster/core.hpp"

#include "os/host.hpp"
#include "signature/check.hpp"
#include "tensor_over.hpp"
#include "text/digest.hpp"

#include <fmt/core.h>

namespace callsign {

struct Stream::Shared {
  ~Shared() { state->cancel(); }

  Cluster cluster;
  std::shared_ptr<detail::AnyFuture::State> state;
};

struct Actor::Shared {
  ~Shared() { release(); }

  void release() {
    if (!released.exchange(true)) {
      services->post([task = constructor->task()](driver::Scheduler& scheduler) {
        scheduler.release_actor(task);
      });
    }
  }

  Cluster cluster;
  std::string name;
  std::shared_ptr<detail::AnyFuture::State> constructor;
  std::shared_ptr<detail::FutureServices> services;
  std::atomic<bool> released = false;
};

namespace detail {
namespace {

/// Each segment takes one of the program's descriptors, of which it may have only 1,024.
constexpr std::size_t least_put_segment_bytes = 16 * mebibyte;

void require_called_right(const PinnedFunction& function, const Calling& how) {
  const char* problem = nullptr;
  if (function.role == Role::constructor && how.as != Calling::As::actor) {
    problem = "it is an actor; build one with actor()";
  } else if (function.role != Role::constructor && how.as == Calling::As::actor) {
    problem = "it is not an actor";
  } else if ((function.role == Role::method) != (how.actor != nullptr)) {
    problem =
        how.actor == nullptr ? "it is a method; call it through its actor" : "it is not a method";
  } else if (function.signature.yields() != (how.as == Calling::As::stream)) {
    problem = function.signature.yields() ? "it yields; call it with stream()"
                                          : "it is not a stream; call it with submit()";
  }
  if (problem != nullptr) {
    throw SignatureMismatch(fmt::format("{}\n  {}", function.signature.text(), problem));
  }
}

List checked_arguments(const Signature& signature, Arguments&& arguments) {
  if (arguments.keywords.empty() && arguments.positional.size() == signature.parameters.size()) {
    check_arguments(signature, arguments.positional);
    return std::move(arguments.positional);
  }
  Dict keywords;
  for (Keyword& given : arguments.keywords) {
    if (!keywords.set(given.name, std::move(given.value))) {
      throw SignatureMismatch(
          fmt::format("{}\n  argument {} is given twice", signature.text(), given.name));
    }
  }
  List values = arrange_arguments(signature, std::move(arguments.positional), keywords);
  check_arguments(signature, values);
  return values;
}

/// Whether the program may still write to one of its tensors.
bool has_exposed_tensor(const Value& value) {
  if (const auto* tensor = value.get_if<Tensor>()) {
    return TensorOver::is_exposed(*tensor);
  }
  if (const auto* dict = value.get_if<Dict>()) {
    return std::any_of(dict->begin(), dict->end(),
                       [](const Dict::Entry& entry) { return has_exposed_tensor(entry.second); });
  }
  const List* items = value.items();
  return items != nullptr && std::any_of(items->begin(), items->end(), has_exposed_tensor);
}

/// The same in every driver. What only a worker will know of the arguments is left out.
wire::VariantName name_variant(const PinnedFunction& kernel, List arguments) {
  for (Value& argument : arguments) {
    if (const Ref* ref = argument.get_if<Ref>();
        ref != nullptr && RefAccess::referent(*ref)->known()) {
      argument = Value(*RefAccess::referent(*ref)->known());
    }
  }
  const Bindings bindings = check_arguments(kernel.signature, arguments);
  const Variant variant = kernel.constants.of_call(kernel.signature, bindings, arguments);
  const std::string hash = raw_digest(
      {kernel.fingerprint, kernel.build, os::as_text(std::as_bytes(std::span(variant)))});
  wire::VariantName name{};
  std::memcpy(&name, hash.data(), sizeof name);
  return name;
}

}  // namespace

Call Core::call(const Cluster& cluster, const PinnedFunction& function, Arguments arguments,
                const Calling& how) {
  Core& core = of(cluster);
  require_called_right(function, how);
  if (how.actor != nullptr && how.actor->shared_->released) {
    throw Cancelled(
        fmt::format("{} was not called: its actor is released", function.signature.name));
  }
  wire::References references;
  if (core.allocations_.any()) {
    references.stand_in = [&core](const Tensor& tensor) {
      return core.allocations_.stand_in(tensor, [&core](wire::Payload sealed) {
        return core.hold(std::move(sealed), false, std::nullopt);
      });
    };
  }
  List values = checked_arguments(function.signature, std::move(arguments));
  const wire::VariantName variant =
      function.is_kernel ? name_variant(function, values) : wire::VariantName::none;
  const bool must_copy =
      how.must_copy || std::any_of(values.begin(), values.end(), has_exposed_tensor);
  wire::Payload payload = wire::encode_value(std::move(values), &references);
  if (must_copy && payload.piece_count() > 1) {
    // A segment that has been used before is the quickest to fill, wherever it is sent.
    const std::optional<wire::Payload> shared =
        payload.is_large() ? core.segments_->copy(payload) : std::nullopt;
    payload = shared ? *shared : payload.copy();
  }
  const wire::TaskId id{++core.tasks_made_};
  Call made{
      std::allocate_shared<AnyFuture::State>(os::Recycling<AnyFuture::State>(), core.services_, id),
      payload.size()};
  driver::TaskRequest request{id,
                              &function,
                              std::move(payload),
                              driver::TaskOptions::from(cluster.options_, function),
                              {},
                              made.state,
                              core.own_inputs(references)};
  request.options.by_value = how.by_value;
  request.submitted_at = request.options.timeout ? Clock::now() : Time();
  if (how.actor != nullptr) {
    request.actor = how.actor->shared_->constructor->task();
    request.actor_receipt = how.actor->shared_->constructor;
  }
  if (how.trial == nullptr) {
    core.submit(std::move(request), variant);
  } else if (!core.services_->post(
                 [request = std::move(request), variant,
                  order = std::move(*how.trial)](driver::Scheduler& scheduler) mutable {
                   scheduler.submit_trial(std::move(request), variant, std::move(order));
                 })) {
    throw Cancelled("the cluster is closed");
  }
  return made;
}

std::vector<driver::Receipt> Core::own_inputs(const wire::References& references) const {
  std::vector<driver::Receipt> inputs;
  for (const std::shared_ptr<Referent>& referent : references.found) {
    const auto state = std::static_pointer_cast<AnyFuture::State>(referent);
    if (!state->belongs_to(services_)) {
      throw NotData(
          "a reference or a future serves only with the Cluster that made it; pass its value");
    }
    inputs.push_back(state);
  }
  return inputs;
}

Ref Core::put(const Value& value, bool by_content, bool must_copy) {
  const auto hold_sealed = [&](const wire::Payload& sealed) {
    return hold(sealed, by_content, wire::decode_value(sealed));
  };
  if (const auto* tensor = allocations_.any() ? value.get_if<Tensor>() : nullptr) {
    if (const std::shared_ptr<Referent> allocated = allocations_.stand_in(*tensor, hold_sealed)) {
      return Ref(allocated);
    }
  }
  wire::Payload payload = wire::encode_value(value);
  const bool is_quick_to_check = payload.piece(0).size <= bounds::max_inline_bytes;
  if (has_local_workers_ && payload.size() >= least_put_segment_bytes &&
      os::has_spare_descriptors()) {
    // Then the driver and all of this host's workers map one copy.
    payload = payload.in_segment();
  } else if (payload.piece_count() > 1 && (must_copy || has_exposed_tensor(value))) {
    payload = payload.copy();
  }
  std::optional<Value> known;
  if (is_quick_to_check) {
    known = payload.piece_count() == 1 ? wire::decode_value(payload) : value;
  }
  return Ref(hold(std::move(payload), by_content, std::move(known)));
}

Value Core::share(const Value& value, bool must_copy) {
  wire::References references;
  const std::size_t size = wire::encode_value(value, &references).size();
  if (references.found.empty()) {
    if (size > bounds::max_inlined_put_bytes) {
      return put(value, false, must_copy);
    }
    return must_copy || has_exposed_tensor(value) ? wire::decode_value(wire::encode_value(value))
                                                  : value;
  }
  // An object can't hold references, so its other parts are shared one by one.
  Value parts = value;
  if (List* items = parts.items()) {
    for (Value& item : *items) {
      item = share(item, must_copy);
    }
  } else if (auto* dict = parts.get_if<Dict>()) {
    for (const Dict::Entry& entry : *dict) {
      *dict->find(entry.first) = share(entry.second, must_copy);
    }
  }
  return parts;
}

Stream Core::stream_of(const Cluster& cluster, const Call& call) {
  return Stream(std::shared_ptr<Stream::Shared>(new Stream::Shared{cluster, call.state}));
}

Actor Core::actor_of(const Cluster& cluster, const PinnedFunction& constructor, const Call& call) {
  return Actor(std::shared_ptr<Actor::Shared>(
      new Actor::Shared{cluster, constructor.signature.name, call.state, of(cluster).services_}));
}

}  // namespace detail

std::optional<Value> Stream::next() const { return shared_->state->take_item(); }

void Stream::cancel() const { shared_->state->cancel(); }

detail::AnyFuture Actor::send(std::string_view method, Arguments arguments) const {
  const Cluster& cluster = shared_->cluster;
  const detail::PinnedFunction& function = cluster.pin(fmt::format("{}.{}", shared_->name, method));
  return detail::AnyFuture(
      detail::Core::call(cluster, function, std::move(arguments), {.actor = this}).state);
}

Stream Actor::start_stream(std::string_view method, Arguments arguments) const {
  const Cluster& cluster = shared_->cluster;
  const detail::PinnedFunction& function = cluster.pin(fmt::format("{}.{}", shared_->name, method));
  return detail::Core::stream_of(
      cluster, detail::Core::call(cluster, function, std::move(arguments),
                                  {.as = detail::Calling::As::stream, .actor = this}));
}

void Actor::release() const { shared_->release(); }

}  // namespace callsign
