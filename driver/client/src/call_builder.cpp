#include "call_builder.hpp"

#include "os/host.hpp"
#include "signature/check.hpp"
#include "tensor_over.hpp"
#include "text/digest.hpp"

#include <fmt/core.h>

namespace callsign::driver {
namespace {

/// Each segment takes one of the program's descriptors, of which it may have only 1,024.
constexpr std::size_t least_put_segment_bytes = 16 * mebibyte;

void require_called_right(const PinnedFunction& function, const CallMode& how) {
  const char* problem = nullptr;
  if (function.role == Role::constructor && how.as != CallMode::As::actor) {
    problem = "it is an actor; build one with actor()";
  } else if (function.role != Role::constructor && how.as == CallMode::As::actor) {
    problem = "it is not an actor";
  } else if ((function.role == Role::method) != (how.actor != nullptr)) {
    problem =
        how.actor == nullptr ? "it is a method; call it through its actor" : "it is not a method";
  } else if (function.signature.yields() != (how.as == CallMode::As::stream)) {
    problem = function.signature.yields() ? "it yields; call it with stream()"
                                          : "it is not a stream; call it with submit()";
  }
  if (problem != nullptr) {
    throw SignatureMismatch(fmt::format("{}\n  {}", function.signature.text(), problem));
  }
}

List checked_arguments(const Signature& signature, Arguments&& arguments, bool is_arranged) {
  if (is_arranged || (arguments.keywords.empty() && !signature.is_variadic &&
                      arguments.positional.size() == signature.parameters.size())) {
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
    return detail::TensorOver::is_exposed(*tensor);
  }
  if (const auto* tagged = value.get_if<Tagged>()) {
    return has_exposed_tensor(tagged->content());
  }
  if (const auto* dict = value.get_if<Dict>()) {
    return std::ranges::any_of(
        *dict, [](const Dict::Entry& entry) { return has_exposed_tensor(entry.second); });
  }
  const List* items = value.items();
  return items != nullptr && std::ranges::any_of(*items, has_exposed_tensor);
}

/// Every driver gives a variant the same name. It ignores arguments that only a worker will see.
wire::VariantName name_variant(const PinnedFunction& kernel, List arguments) {
  for (Value& argument : arguments) {
    if (const Ref* ref = argument.get_if<Ref>();
        ref != nullptr && detail::RefAccess::referent(*ref)->known()) {
      argument = Value(*detail::RefAccess::referent(*ref)->known());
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

SubmittedCall CallBuilder::call(const PinnedFunction& function, Arguments arguments,
                                const CallOptions& options, const CallMode& how,
                                const std::shared_ptr<FutureState>& actor) {
  require_called_right(function, how);
  List values = checked_arguments(function.signature, std::move(arguments), how.is_arranged);
  TaskOptions task_options = TaskOptions::from(options, function);
  if (task_options.cache && task_options.ranks == 0 && how.supervision == nullptr) {
    if (const wire::Payload result = sink_.cached_result(function, values); !result.empty()) {
      return {settled_with(function, result), 0};
    }
  }
  const wire::VariantName variant =
      function.is_kernel ? name_variant(function, values) : wire::VariantName::none;
  Encoded encoded = encode(std::move(values), how.must_copy);
  encoded.variant = variant;
  return submit(function, std::move(encoded), std::move(task_options), how, actor);
}

CallBuilder::Encoded CallBuilder::encode_row(const PinnedFunction& function, Arguments& row,
                                             bool must_copy) {
  Value values = checked_arguments(function.signature, std::exchange(row, {}), false);
  Encoded encoded = encode(values, must_copy);
  row.positional = std::move(*values.get_if<List>());
  row.positional.clear();
  return encoded;
}

CallBuilder::Encoded CallBuilder::encode(const Value& values, bool must_copy) {
  Encoded encoded;
  if (allocations_.any()) {
    encoded.references.stand_in = [this](const Tensor& tensor) {
      return allocations_.stand_in(tensor, [this](wire::Payload sealed) {
        return hold(std::move(sealed), false, std::nullopt);
      });
    };
  }
  wire::Payload& payload = encoded.arguments = wire::encode_value(values, &encoded.references);
  if (payload.piece_count() > 1 && (must_copy || has_exposed_tensor(values))) {
    payload = payload.is_large() ? sink_.copy_to_send(payload) : payload.copy();
  }
  return encoded;
}

SubmittedCall CallBuilder::submit(const PinnedFunction& function, Encoded encoded,
                                  TaskOptions options, const CallMode& how,
                                  const std::shared_ptr<FutureState>& actor) {
  SubmittedCall made{sink_.make_future(), encoded.arguments.size()};
  made.state->set_function(function);
  if (options.cache && !how.by_value) {
    made.state->set_lazy();
  }
  TaskRequest request{made.state->task(), &function, std::move(encoded.arguments),
                      std::move(options), {},        made.state};
  for (const auto& [referent, as] : encoded.references.found) {
    const std::shared_ptr<FutureState> input = future_of(*referent);
    request.add_input(input, as, input->task());
  }
  request.options.by_value = how.by_value;
  request.submitted_at = request.options.timeout ? Clock::now() : Time();
  if (actor) {
    request.actor = actor->task();
    request.actor_slot = actor;
  }
  sink_.submit(std::move(request), encoded.variant, how.supervision);
  return made;
}

List CallBuilder::resolved(const PinnedFunction& function, Arguments arguments) const {
  require_called_right(function, {});
  List values = checked_arguments(function.signature, std::move(arguments), false);
  wire::References references;
  const wire::Payload encoded = wire::encode_value(values, &references);
  List inputs;
  for (const auto& [referent, as] : references.found) {
    if (as != wire::References::Found::As::value) {
      throw NotData(function.signature.name +
                    " can't be given an actor or a Ref as a job: those end with this program");
    }
    inputs.push_back(future_of(*referent)->value());
  }
  return inputs.empty() ? values
                        : checked_arguments(function.signature,
                                            {wire::decode_value(encoded, inputs).as<List>()}, true);
}

std::shared_ptr<FutureState> CallBuilder::settled_with(const PinnedFunction& function,
                                                       const wire::Payload& cached) {
  static const auto no_worker = std::make_shared<const std::string>();
  std::shared_ptr<FutureState> state = sink_.make_future();
  state->set_function(function);
  state->phase = Outcome::Phase::small;
  state->small_value = cached;
  state->settle(FutureState::Success{cached, {.is_cached = true}, 0, no_worker, false, true});
  return state;
}

std::shared_ptr<FutureState> CallBuilder::future_of(detail::Referent& referent) const {
  auto& future = static_cast<FutureState&>(referent);
  if (!sink_.has_made(future)) {
    throw NotData(
        "a reference, a future or an actor serves only with the Cluster that made it, or in a task "
        "that it is passed to; pass its value");
  }
  return future.shared_from_this();
}

Ref CallBuilder::put(const Value& value, bool by_content, bool must_copy) {
  const auto hold_sealed = [&](const wire::Payload& sealed) {
    return hold(sealed, by_content, wire::decode_value(sealed));
  };
  if (const auto* tensor = allocations_.any() ? value.get_if<Tensor>() : nullptr) {
    if (const std::shared_ptr<detail::Referent> allocated =
            allocations_.stand_in(*tensor, hold_sealed)) {
      return Ref(allocated);
    }
  }
  wire::Payload payload = wire::encode_value(value);
  const bool is_quick_to_check = payload.piece(0).size <= bounds::max_inline_bytes;
  if (payload.size() >= least_put_segment_bytes && sink_.shares_memory_with_workers() &&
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

Value CallBuilder::share(const Value& value, bool must_copy) {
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
  } else if (auto* tagged = parts.get_if<Tagged>()) {
    tagged->content() = share(tagged->content(), must_copy);
  } else if (auto* dict = parts.get_if<Dict>()) {
    for (const Dict::Entry& entry : *dict) {
      *dict->find(entry.first) = share(entry.second, must_copy);
    }
  }
  return parts;
}

std::shared_ptr<FutureState> CallBuilder::hold(wire::Payload payload, bool by_content,
                                               std::optional<Value> known) {
  std::shared_ptr<FutureState> state = sink_.make_future();
  state->set_known(std::move(known));
  const bool is_stored = payload.size() > bounds::max_inlined_put_bytes;
  state->settle(
      FutureState::Success{is_stored ? wire::Payload() : payload, {}, 0, nullptr, is_stored, true});
  const wire::ObjectName name =
      is_stored && by_content ? wire::name_by_content(payload) : wire::ObjectName();
  sink_.put(*state, std::move(payload), name);
  return state;
}

}  // namespace callsign::driver
