#include "cached_calls.hpp"

#include "endings.hpp"
#include "replies.hpp"
#include "sending.hpp"

#include <fmt/core.h>

namespace callsign::driver::schedule {
namespace {

using CachePhase = CachedCall::Phase;
using Finding = ResultCache::Finding;

CacheNote& note_of(Outcome& outcome) {
  return *(outcome.note ? outcome.note : outcome.note = std::make_unique<CacheNote>());
}

wire::Result cached_result(const Task& task) {
  return {{task.request.id, 0}, {}, {.is_cached = true}};
}

const std::shared_ptr<const std::string>& no_worker() {
  static const auto name = std::make_shared<const std::string>();
  return name;
}

bool run_uncached(Tables& tables, Task& task, const std::string& reason) {
  tables.cache->declined(task.name(), reason);
  task.cached()->phase = CachePhase::running;
  return true;
}

void ask(Tables& tables, Task& task) {
  CachedCall& call = *task.cached();
  ResultCache::Query query{call.key};
  query.is_wanted = task.request.slot->note->want != CacheNote::Want::none;
  if (call.phase == CachePhase::gathering) {
    query.arguments = task.request.arguments;
    for (const ResultSlot& input : task.request.inputs) {
      query.inputs.push_back({input->small_value, input->note ? input->note->summary : nullptr});
      if (query.inputs.back().summary && input->phase == Outcome::Phase::pending) {
        call.keyed_inputs.emplace_back(input, query.inputs.back().summary->digest);
      }
    }
  }
  call.phase = CachePhase::asking;
  tables.cache->look_up(task.request.id, std::move(query));
}

/// Returns true if the task must run without a key. It then fails as any task does, if an input
/// has.
bool gather_summaries(Tables& tables, Task& task) {
  const std::vector<ResultSlot>& inputs = task.request.inputs;
  for (std::size_t& next = task.cached()->inputs_gathered; next < inputs.size(); ++next) {
    Outcome& input = *inputs[next];
    if (input.cause) {
      task.cached()->phase = CachePhase::running;
      return true;
    }
    if (input.phase == Outcome::Phase::small || note_of(input).summary) {
      continue;
    }
    if (input.phase == Outcome::Phase::stored && !input.note->is_being_summarized) {
      const Objects::Status status =
          tables.dependencies.bring_one(task, input.name, nullptr, tables.now);
      if (!status.ready) {
        return status.failure && run_uncached(tables, task, status.failure->message);
      }
      CacheTable& table = tables.tasks.cached_calls();
      table.summarizing.emplace(++table.tickets, inputs[next]);
      input.note->is_being_summarized = true;
      tables.objects.mark_read(input.name);
      tables.cache->summarize(table.tickets, tables.objects.value_of(input.name));
    }
    input.note->waiters.push_back(task.request.id);
    return false;
  }
  ask(tables, task);
  return false;
}

/// The probe needs what the task needs, so that it goes where the task would.
void start_probe(Tables& tables, Task& task) {
  CachedCall& call = *task.cached();
  List paths;
  for (const std::string& path : call.key.held.paths) {
    paths.emplace_back(Bytes(os::as_bytes(path).begin(), os::as_bytes(path).end()));
  }
  call.phase = CachePhase::probing;
  call.awaited = std::make_shared<Outcome>();
  note_of(*call.awaited).waiters.push_back(task.request.id);
  TaskRequest request{tables.effects.next_task_id(),
                      task.request.function,
                      wire::encode_value(std::move(paths)).copy(),
                      {.cpus = task.request.options.cpus,
                       .resources = task.request.options.resources,
                       .priority = task.request.options.priority},
                      {},
                      call.awaited};
  request.parent = task.request.parent;
  request.root = task.request.root;
  request.depth = task.request.depth;
  request.is_internal = true;
  const auto probe = tables.tasks.add(std::move(request));
  probe->make_extras().is_probe = true;
  tables.tasks.families().adopt(task, *probe);
  admit(tables, probe);
}

bool take_probe(Tables& tables, Task& task) {
  CachedCall& call = *task.cached();
  const ResultSlot probe = std::move(call.awaited);
  try {
    if (probe->cause) {
      return run_uncached(tables, task, probe->cause->message);
    }
    call.key.files = wire::decode_value(probe->small_value).as<std::string>();
  } catch (const Error& error) {
    return run_uncached(tables, task, error.what());
  }
  if (call.key.lacks_files()) {
    return run_uncached(tables, task, "its worker did not look at its files");
  }
  ask(tables, task);
  return false;
}

void settle_with(Tables& tables, TaskRef task, const ResultSlot& result) {
  task->cached()->phase = CachePhase::done;
  park_with_result(tables, task, result, cached_result(*task), no_worker());
}

/// An exception is the answer to both calls. Any other failure may be the other call's alone.
void take_leaders_outcome(Tables& tables, TaskRef task) {
  CachedCall& call = *task->cached();
  const ResultSlot leader = std::move(call.awaited);
  if (const std::shared_ptr<const Cause> cause = leader->cause;
      !cause && !leader->note->is_off_key) {
    task->request.slot->note->summary = leader->note->summary;
    settle_with(tables, task, leader);
  } else if (cause && cause->kind == ErrorKind::task_failed) {
    give_up(tables, task, cause->kind, cause->message, cause);
  } else {
    call.log = std::make_shared<CalleeLog>();
    ask(tables, *task);
  }
}

bool is_below(Tables& tables, const Task& task, const Task& ancestor) {
  const Task* above = tables.tasks.families().parent_of(task);
  while (above != nullptr && above != &ancestor) {
    above = tables.tasks.families().parent_of(*above);
  }
  return above != nullptr;
}

std::uint64_t newest_witness(Tables& tables, const std::string& function) {
  const ResultKeys* keys = tables.workers.functions().newest_result_keys(function);
  return keys != nullptr && !keys->code.empty() ? keys->witness("") : 0;
}

bool take_miss(Tables& tables, Task& task, const std::string& reason) {
  CachedCall& call = *task.cached();
  task.request.slot->note->summary = nullptr;
  const std::string entry = call.key.digest();
  wire::TaskId& leader_id = tables.tasks.cached_calls().leaders[entry];
  if (const auto leader = tables.tasks.find(leader_id);
      leader && !(*leader)->settled && !is_below(tables, task, **leader)) {
    call.phase = CachePhase::following;
    call.log = (*leader)->cached()->log;
    call.awaited = (*leader)->request.slot;
    call.awaited->note->waiters.push_back(task.request.id);
    return false;
  }
  leader_id = task.request.id;
  call.entry = entry;
  call.phase = CachePhase::running;
  for (const std::string& function : call.key.held.functions) {
    call.log->functions.emplace(function, newest_witness(tables, function));
  }
  tables.cache->missed(task.name(), reason);
  return true;
}

bool is_inside(const std::filesystem::path& path, const std::set<std::string>& folders) {
  std::filesystem::path above = path;
  while (!folders.contains(above) && above.has_relative_path() && above.filename() != "..") {
    above = above.parent_path();
  }
  return folders.contains(above);
}

/// Why the run was not of the call that its key describes. Empty if it was.
std::string reason_off_key(const Task& task) {
  const CachedCall& call = *task.cached();
  for (const auto& [input, digest] : call.keyed_inputs) {
    if (!input->note->summary || input->note->summary->digest != digest) {
      return "one of its inputs had to be made again, and came out differently";
    }
  }
  if (task.kin->forwarded->result.run.witness != call.key.function.witness(call.key.files)) {
    return "it ran with other files, code or packages than those in its key";
  }
  return "";
}

/// Empty if there is none.
std::string reason_not_to_store(const Task& task) {
  const CachedCall& call = *task.cached();
  if (task.is_suspended || (task.listener() != nullptr && !task.listener()->may_be_cached())) {
    return "it is a trial that reports or checkpoints";
  }
  for (const auto& [function, witness] : call.log->functions) {
    if (witness == 0) {
      return fmt::format("it used {}, which can't be cached", function);
    }
  }
  for (const std::string& path : call.log->paths) {
    if (!is_inside(path, call.key.held.paths)) {
      return fmt::format("a call of its own was given {}, and it was not", path);
    }
  }
  return "";
}

}  // namespace

bool hold_cached_call(Tables& tables, Task& task) {
  TaskRequest& request = task.request;
  const ResultKeys* keys = tables.workers.functions().result_keys(*request.function);
  if (keys == nullptr) {
    tables.cache->declined(task.name(), "its workers differ in code, packages or arguments");
    return false;
  }
  if (std::ranges::any_of(request.handles,
                          [](const Handle& handle) { return handle.actor != wire::TaskId{}; })) {
    tables.cache->declined(task.name(), "it is given an actor");
    return false;
  }
  std::string setting = task.listener() != nullptr ? task.listener()->cache_setting() : "";
  if (request.options.ranks > 0) {
    setting += fmt::format("{} ranks", request.options.ranks);
  }
  task.make_extras().cached = std::make_unique<CachedCall>();
  task.cached()->key = {request.function->shared_signature, *keys, std::move(setting)};
  CacheNote& note = note_of(*request.slot);
  note.maker = request.id;
  // An identical call may need the result too.
  if (std::exchange(request.options.by_value, false)) {
    note.want = CacheNote::Want::by_reader;
  }
  tables.dependencies.wake(request.id);
  return true;
}

bool advance_cached_call(Tables& tables, TaskRef task) {
  CachedCall& call = *task->cached();
  const bool has_news = call.awaited && call.awaited->phase != Outcome::Phase::pending;
  if (call.phase == CachePhase::gathering) {
    return gather_summaries(tables, *task);
  }
  if (call.phase == CachePhase::probing && has_news) {
    return take_probe(tables, *task);
  }
  if (call.phase == CachePhase::following && has_news) {
    take_leaders_outcome(tables, task);
  } else if (task->is_dormant() && task->request.slot->note->want != CacheNote::Want::none) {
    tables.tasks.cached_calls().dormant.erase(task->request.id);
    ask(tables, *task);
  }
  return false;
}

bool take_finding(Tables& tables, TaskRef task, Finding&& finding) {
  CachedCall& call = *task->cached();
  call.key = std::move(finding.key);
  if (finding.kind == Finding::Kind::unkeyed) {
    return run_uncached(tables, *task, finding.reason);
  }
  if (finding.kind == Finding::Kind::needs_files) {
    start_probe(tables, *task);
    return false;
  }
  if (finding.kind == Finding::Kind::miss) {
    return take_miss(tables, *task, finding.reason);
  }
  for (const auto& [function, witness] : finding.callees) {
    if (newest_witness(tables, function) != witness) {
      return take_miss(tables, *task, fmt::format("{}, which it uses, has changed", function));
    }
  }
  Outcome& outcome = *task->request.slot;
  outcome.note->summary = std::move(finding.summary);
  if (task->kin && task->kin->callee_log) {
    task->kin->callee_log->include({std::move(finding.callees), call.key.held.paths});
  }
  if (finding.kind == Finding::Kind::found) {
    call.phase = CachePhase::dormant;
    tables.tasks.drop_deadline(*task);
    tables.tasks.cached_calls().dormant.insert(task->request.id);
    tables.dependencies.wake_cached_calls(outcome);
    tables.dependencies.wake(task->request.id);
    return false;
  }
  const auto result = std::make_shared<Outcome>();
  if (finding.value.is_large()) {
    tables.objects.put(*result, tables.result_name_of(*task), std::move(finding.value));
  } else {
    result->phase = Outcome::Phase::small;
    result->small_value = std::move(finding.value);
  }
  settle_with(tables, task, result);
  return false;
}

void take_summary(Tables& tables, std::uint64_t ticket,
                  std::shared_ptr<const ValueSummary> summary) {
  const ResultSlot input = tables.tasks.cached_calls().summarizing.extract(ticket).mapped();
  input->note->summary = std::move(summary);
  tables.objects.let_go(input->name);
  tables.dependencies.wake_cached_calls(*input);
}

bool store_result(Tables& tables, Task& task) {
  CachedCall& call = *task.cached();
  const Outcome& result = *task.request.inputs[0];
  if (call.phase == CachePhase::running && !call.entry.empty()) {
    std::string reason = reason_off_key(task);
    task.request.slot->note->is_off_key = !reason.empty();
    reason = reason.empty() ? reason_not_to_store(task) : reason;
    if (reason.empty() && result.name) {
      const Objects::Status status =
          tables.dependencies.bring_one(task, result.name, nullptr, tables.now);
      if (!status.ready && !status.failure) {
        return false;
      }
      reason = status.failure ? status.failure->message : "";
    }
    if (reason.empty()) {
      call.phase = CachePhase::storing;
      if (result.name) {
        tables.objects.mark_read(result.name);
      }
      tables.cache->store(task.request.id, call.key, call.log->functions,
                          result.name ? tables.objects.value_of(result.name) : result.small_value);
    } else {
      tables.cache->declined(task.name(), reason);
    }
  }
  if (call.phase == CachePhase::storing) {
    return false;
  }
  if (const std::shared_ptr<CalleeLog>& above = task.kin->callee_log) {
    above->include(*call.log);
    above->include({{}, call.key.held.paths});
  }
  return true;
}

void result_stored(Tables& tables, Task& task, std::shared_ptr<const ValueSummary> summary) {
  CacheNote& note = *task.request.slot->note;
  note.summary = std::move(summary);
  if (const wire::ObjectName name = task.request.inputs[0]->name;
      name && note.want != CacheNote::Want::by_reader) {
    tables.objects.let_go(name);
  }
  task.cached()->phase = CachePhase::done;
  tables.dependencies.wake(task.request.id);
}

void drop_unwanted_results(Tables& tables) {
  // Newest first, since those hold the older ones as their inputs.
  const std::set<wire::TaskId>& dormant = tables.tasks.cached_calls().dormant;
  for (auto after = dormant.end(); after != dormant.begin();) {
    if (const auto task = tables.tasks.at(*std::prev(after)); task->request.slot.use_count() == 1) {
      give_up(tables, task, ErrorKind::cancelled, "nothing wants the result");
    } else {
      --after;
    }
  }
}

void settle_unread_results(Tables& tables) {
  for (const wire::TaskId id : std::set(tables.tasks.cached_calls().dormant)) {
    if (const auto task = tables.tasks.at(id); !task->request.is_internal) {
      task->request.slot->note->unread_entry = task->cached()->key.digest();
      tables.tasks.settle(*task);
      tell_success(tables, *task, no_worker(), cached_result(*task));
      tables.tasks.erase(task);
    }
  }
}

}  // namespace callsign::driver::schedule
