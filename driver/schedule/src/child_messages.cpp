#include "schedule/child_messages.hpp"

#include "os/descriptor.hpp"
#include "text/utf8.hpp"

namespace callsign::driver {
namespace {

/// Reads a list's items in order.
class ListReader {
 public:
  explicit ListReader(const wire::Payload& payload) : list_(wire::decode_value(payload)) {}

  template <class T>
  T next() {
    const List* items = list_.items();
    if (items == nullptr || at_ == items->size()) {
      throw BadMessage("the details of a request or a reply are cut short");
    }
    return (*items)[at_++].as<T>();
  }

  std::uint64_t next_up_to(std::uint64_t most) {
    const auto number = next<std::uint64_t>();
    if (number > most) {
      throw BadMessage("the details of a request or a reply have a number that is out of range");
    }
    return number;
  }

  int next_count(int most = INT32_MAX) {
    return static_cast<int>(next_up_to(static_cast<std::uint64_t>(most)));
  }

  template <auto Last>
  auto next_enum() {
    return static_cast<decltype(Last)>(next_up_to(static_cast<std::uint64_t>(Last)));
  }

  bool has_more() const { return at_ < list_.items()->size(); }

 private:
  Value list_;
  std::size_t at_ = 0;
};

Value seconds_in(std::optional<Seconds> time) { return time ? Value(time->count()) : Value(); }

}  // namespace

wire::Payload ChildCall::encode() const {
  List items{name,
             fingerprint,
             build,
             options.cpus,
             options.retries,
             options.retry_exceptions,
             options.by_value,
             seconds_in(options.timeout),
             seconds_in(options.run_timeout),
             options.resources.empty() ? Value()
                                       : to_value(std::map<std::string, std::uint64_t>(
                                             options.resources.begin(), options.resources.end())),
             options.grace.count(),
             options.cpu_share,
             to_value(options.priority),
             options.fresh_process,
             options.cache,
             options.ranks,
             options.replicas,
             static_cast<std::uint64_t>(variant),
             actor};
  for (const Input& input : inputs) {
    items.insert(items.end(), {input.number, static_cast<int>(input.as)});
  }
  return wire::encode_value(std::move(items));
}

ChildCall ChildCall::decode(const wire::Payload& details) {
  ListReader in(details);
  ChildCall call{in.next<std::string>(), in.next<std::string>(), in.next<std::string>()};
  TaskOptions& options = call.options;
  options.cpus = in.next_count();
  options.retries = in.next_count();
  options.retry_exceptions = in.next<bool>();
  options.by_value = in.next<bool>();
  options.timeout = std::optional<Seconds>(in.next<std::optional<double>>());
  options.run_timeout = std::optional<Seconds>(in.next<std::optional<double>>());
  if (const auto amounts = in.next<std::optional<std::map<std::string, std::uint64_t>>>()) {
    for (const auto& [kind, amount] : *amounts) {
      set_amount(options.resources, kind, amount);
    }
  }
  options.grace = std::chrono::milliseconds(in.next<std::int64_t>());
  options.cpu_share =
      static_cast<std::uint32_t>(in.next_up_to(options.cpus == 0 ? whole_unit - 1 : 0));
  options.priority = in.next<std::optional<int>>();
  options.fresh_process = in.next<bool>();
  options.cache = in.next<bool>();
  options.ranks = in.next_count(bounds::max_ranks);
  options.replicas = in.next_count(bounds::max_replicas);
  call.variant = wire::VariantName{in.next<std::uint64_t>()};
  call.actor = in.next<std::uint64_t>();
  while (in.has_more()) {
    call.inputs.push_back(
        {in.next<std::uint64_t>(), in.next_enum<wire::References::Found::As::actor>()});
  }
  return call;
}

wire::Payload ChildRun::encode() const {
  return wire::encode_value(List{worker, attempt, run.time.count(), run.kernel_time.count(),
                                 static_cast<int>(run.kernel), run.is_cached});
}

ChildRun ChildRun::decode(const wire::Payload& details) {
  ListReader in(details);
  return {in.next<std::string>(),
          in.next<std::uint32_t>(),
          {Duration(in.next<Duration::rep>()), Duration(in.next<Duration::rep>()),
           in.next_enum<wire::KernelOrigin::memory>(), false, in.next<bool>()}};
}

wire::Payload encode_cause(const Cause& cause) {
  const std::span<const std::byte> exception = os::as_bytes(cause.exception);
  return wire::encode_value(List{static_cast<int>(cause.kind), mend_utf8(cause.message),
                                 Bytes(exception.begin(), exception.end())})
      .copy();
}

Cause decode_cause(const wire::Payload& details) {
  ListReader in(details);
  return {in.next_enum<ErrorKind::bad_message>(), in.next<std::string>(),
          std::string(os::as_text(in.next<Bytes>()))};
}

}  // namespace callsign::driver
