#include "cache_thread.hpp"

#include "client/notice.hpp"
#include "signature/check.hpp"
#include "text/digest.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::driver {
namespace {

using Finding = ResultCache::Finding;

/// A value that can't be read has a digest of its own, so that no call that takes it is a hit.
ValueSummary summary_of(const wire::Payload& value) {
  try {
    return callsign::summarize(wire::decode_value(value)).value();
  } catch (const std::exception&) {
    return {to_hex(random_bytes(digest_length / 2))};
  }
}

/// The arguments as the task will see them, but with a summary in place of each input.
List keyed_arguments(const ResultCache::Query& query) {
  List inputs;
  std::map<const detail::Referent*, const wire::Payload*> small_values;
  for (const ResultCache::Input& input : query.inputs) {
    auto summarized =
        std::make_shared<SummarizedValue>(input.summary ? *input.summary : summary_of(input.value));
    small_values[summarized.get()] = &input.value;
    inputs.emplace_back(Ref(std::move(summarized)));
  }
  List arguments = wire::decode_value(query.arguments, inputs).as<List>();
  const Signature& signature = *query.key.signature;
  if (arguments.size() != signature.parameters.size()) {
    throw BadMessage("it has the wrong number of arguments");
  }
  for (std::size_t at = 0; at < arguments.size(); ++at) {
    const auto* ref = arguments[at].get_if<Ref>();
    const wire::Payload* small =
        ref != nullptr ? small_values.at(detail::RefAccess::referent(*ref).get()) : nullptr;
    // The worker makes a path of text, if the parameter is one.
    if (small != nullptr && !small->empty()) {
      Value value = wire::decode_value(*small);
      check_alone(signature, signature.parameters[at], value);
      arguments[at] = std::move(value);
    }
  }
  return arguments;
}

}  // namespace

/// What the thread's jobs use. They may outlive the driver.
struct CacheThread::Shared {
  std::shared_ptr<LoopServices> services;
  DriverOptions options;
  ResultStore store;
  std::mutex mutex{};
  std::set<std::string> told{};

  void tell_once(const std::string& topic, const std::string& text) {
    constexpr std::size_t most_notices = 100;
    const std::lock_guard lock(mutex);
    if (told.size() < most_notices && told.insert(topic).second) {
      services->callbacks->post([text, options = options] { tell(options, text); });
    }
  }

  Finding look_up(Query& query) const {
    using Kind = Finding::Kind;
    try {
      if (!query.arguments.empty()) {
        query.key.set_arguments(keyed_arguments(query));
      }
    } catch (const std::exception& error) {
      return {.kind = Kind::unkeyed, .key = query.key, .reason = error.what()};
    }
    Finding finding{query.key.lacks_files() ? Kind::needs_files : Kind::miss, query.key};
    if (finding.kind == Kind::needs_files) {
      return finding;
    }
    try {
      if (auto found = store.find(query.key.digest(), query.is_wanted)) {
        return {found->value.empty() ? Kind::found : Kind::hit, query.key,
                std::make_shared<ValueSummary>(std::move(found->summary)),
                std::move(found->callees), std::move(found->value)};
      }
      finding.reason = options.explain_cache ? store.explain_miss(query.key) : "";
    } catch (const BadFile& error) {
      finding.reason = fmt::format("its stored result is damaged: {}", error.what());
    }
    return finding;
  }

  void store_entry(const CallKey& key, const Callees& callees, const wire::Payload& value,
                   const ValueSummary& summary) {
    const std::string limit = fmt::format("the limit of {}; CALLSIGN_RESULTS_MIB sets it",
                                          describe_bytes(store.max_bytes()));
    try {
      if (value.size() > store.max_bytes()) {
        throw LimitExceeded("it is larger than " + limit);
      }
      if (const std::size_t evicted =
              store.store(key, callees, wire::decode_value(value), summary)) {
        tell_once("evicted", fmt::format("removed the {} from {}, to keep within {}",
                                         counted(evicted, "least recently used result"),
                                         store.folder().string(), limit));
      }
    } catch (const std::exception& error) {
      tell_once("store " + key.signature->name,
                fmt::format("a result of {} is not cached: {}", key.signature->name, error.what()));
    }
  }
};

CacheThread::CacheThread(std::shared_ptr<LoopServices> services, const DriverOptions& options)
    : shared_(new Shared{std::move(services), options, ResultStore(options.results)}) {
  shared_->services->read_entry = [store = shared_->store](const std::string& entry) {
    std::optional<ResultStore::Found> found = store.find(entry, true);
    if (!found) {
      throw BadFile("it has been removed");
    }
    return std::move(found->value);
  };
}

wire::Payload CacheThread::find_at_once(const PinnedFunction& function,
                                        const List& arguments) const {
  CallKey key{function.shared_signature, function.result_keys};
  if (!key.set_arguments(arguments) || key.lacks_files()) {
    return {};
  }
  try {
    std::optional<ResultStore::Found> found = shared_->store.find(key.digest(), false);
    return found && found->callees.empty() && !found->value.is_large() ? std::move(found->value)
                                                                       : wire::Payload();
  } catch (const BadFile&) {
    return {};
  }
}

void CacheThread::post(std::function<void()> job) {
  (thread_ ? *thread_ : thread_.emplace()).post(std::move(job));
}

void CacheThread::look_up(wire::TaskId task, Query query) {
  post([shared = shared_, task, query = std::move(query)]() mutable {
    shared->services->post([task, finding = shared->look_up(query)](Scheduler& scheduler) mutable {
      scheduler.looked_up(task, std::move(finding));
    });
  });
}

void CacheThread::summarize(std::uint64_t ticket, wire::Payload value) {
  post([shared = shared_, ticket, value = std::move(value)] {
    shared->services->post([ticket, summary = std::make_shared<ValueSummary>(summary_of(value))](
                               Scheduler& scheduler) { scheduler.summarized(ticket, summary); });
  });
}

void CacheThread::store(wire::TaskId task, CallKey key, Callees callees, wire::Payload value) {
  post([shared = shared_, task, key = std::move(key), callees = std::move(callees),
        value = std::move(value)] {
    const auto summary = std::make_shared<ValueSummary>(summary_of(value));
    shared->store_entry(key, callees, value, *summary);
    shared->services->post(
        [task, summary](Scheduler& scheduler) { scheduler.stored(task, summary); });
  });
}

void CacheThread::missed(const std::string& function, const std::string& reason) {
  if (shared_->options.explain_cache) {
    const std::string text = fmt::format("{} runs, since {}", function, reason);
    shared_->tell_once(text, text);
  }
}

void CacheThread::declined(const std::string& function, const std::string& reason) {
  shared_->tell_once("store " + function,
                     fmt::format("a result of {} is not cached, since {}", function, reason));
}

}  // namespace callsign::driver
