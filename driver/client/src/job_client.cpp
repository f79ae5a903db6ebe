#include "client/job_client.hpp"

#include "client/notice.hpp"
#include "text/digest.hpp"
#include "wire/value_codec.hpp"

#include <callsign/convert.hpp>

#include <fmt/core.h>

#include <set>

namespace callsign::driver {
namespace {

/// A worker that dies ends the wait sooner. One that lives may be writing a large file.
constexpr std::chrono::hours answer_time{1};
constexpr std::chrono::seconds status_time{10};

template <class Chosen>
std::map<std::string, Value> ask_workers(Observer& observer, const Dict& question,
                                         Duration patience, const Chosen& is_chosen) {
  const wire::Question encoded{.value = wire::encode_value(question)};
  return observer.ask(
      [&](const std::string& id) { return is_chosen(id) ? std::optional(encoded) : std::nullopt; },
      patience);
}

Value value_of_answer(const Value& answer) {
  const auto* fields = answer.get_if<Dict>();
  if (const Value* kind = fields != nullptr ? fields->find("error_kind") : nullptr) {
    detail::raise(static_cast<ErrorKind>(kind->as<std::uint8_t>()),
                  answer.at("error").as<std::string>());
  }
  return answer.at("value");
}

Value ask_store(const JobStore& store, const Dict& question) {
  try {
    return store.answer(question);
  } catch (const std::system_error& error) {
    throw BadFile(error.what());
  }
}

bool is_preferred(const Dict& a, const Dict& b) {
  const auto rank = [](const Dict& status) {
    return std::pair(status.at("ended_at").is_none(), status.at("submitted_at").as<double>());
  };
  return rank(a) > rank(b);
}

}  // namespace

JobClient::JobClient(transport::ClusterKey key, WorkerSource source, DriverOptions options)
    : key_(std::move(key)), source_(std::move(source)), options_(std::move(options)) {
  if (source_.directory) {
    store_.emplace(source_.directory->path());
  }
}

Observer& JobClient::observer() {
  if (!observer_) {
    observer_.emplace(key_, source_, Observer::As::observer,
                      DriverOptions{.worker_timeout = options_.worker_timeout});
  }
  observer_->meet_workers();
  return *observer_;
}

std::vector<Value> JobClient::ask_all(const Dict& question) {
  std::vector<Value> values;
  std::set<std::string> sharing;
  bool has_others = !source_.directory || source_.directory->service();
  if (store_) {
    values.push_back(ask_store(*store_, question));
    // A worker writes its own record, unless it was started by SSH.
    for (const WorkerRecord& record : source_.directory->records()) {
      has_others = has_others || !record.ssh.empty();
      sharing.insert(record.ssh.empty() ? record.id : "");
    }
  }
  if (has_others) {
    const std::lock_guard lock(mutex_);
    const auto is_other = [&](const std::string& id) { return !sharing.contains(id); };
    for (const auto& [id, answer] : ask_workers(observer(), question, status_time, is_other)) {
      values.push_back(value_of_answer(answer));
    }
  }
  return values;
}

std::vector<Dict> JobClient::list() {
  std::map<std::string, Dict> by_name;
  for (const Value& statuses : ask_all({{"ask", "list"}})) {
    for (const Dict& status : statuses.as<std::vector<Dict>>()) {
      Dict& kept = by_name[status.at("name").as<std::string>()];
      kept = kept.empty() || is_preferred(status, kept) ? status : kept;
    }
  }
  std::vector<Dict> statuses;
  statuses.reserve(by_name.size());
  for (auto& [name, status] : by_name) {
    statuses.push_back(std::move(status));
  }
  std::ranges::stable_sort(
      statuses, {}, [](const Dict& status) { return status.at("submitted_at").as<double>(); });
  return statuses;
}

std::optional<Dict> JobClient::find(const std::string& name) {
  check_job_name(name);
  std::optional<Dict> found;
  for (const Value& status : ask_all({{"ask", "status"}, {"name", name}})) {
    if (!status.is_none() && (!found || is_preferred(status.as<Dict>(), *found))) {
      found = status.as<Dict>();
    }
  }
  return found;
}

bool JobClient::is_here(const Dict& status) const {
  const Value here =
      store_ ? ask_store(*store_, {{"ask", "status"}, {"name", status.at("name")}}) : Value();
  return !here.is_none() && here.at("id") == status.at("id");
}

Value JobClient::ask_about(const Dict& status, Dict question) {
  const auto id = status.at("id").as<std::string>();
  question.set("name", status.at("name"));
  question.set("id", id);
  if (is_here(status)) {
    return ask_store(*store_, question);
  }
  const std::lock_guard lock(mutex_);
  for (const bool is_known : {keepers_.contains(id), false}) {
    if (!is_known) {
      keepers_.erase(id);
      const Dict search{{"ask", "status"}, {"name", status.at("name")}};
      for (const auto& [worker, answer] :
           ask_workers(observer(), search, status_time, [](const auto& /*id*/) { return true; })) {
        if (const Value found = value_of_answer(answer);
            !found.is_none() && found.at("id") == Value(id)) {
          keepers_[id] = worker;
        }
      }
    }
    if (const auto keeper = keepers_.find(id); keeper != keepers_.end()) {
      const auto is_keeper = [&](const std::string& worker) { return worker == keeper->second; };
      for (const auto& [worker, answer] :
           ask_workers(*observer_, question, answer_time, is_keeper)) {
        return value_of_answer(answer);
      }
    }
  }
  return {};
}

bool JobClient::answers_on(const std::string& host) {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(observer().workers(), [&](const WorkerInfo& worker) {
    return worker.host == host && worker.problem.empty();
  });
}

void JobClient::require_worker() {
  const std::lock_guard lock(mutex_);
  observer().require_worker_or_pool();
}

/// Every submitter puts the workers in the same order for a name, so two can't both start it.
std::vector<WorkerInfo> JobClient::hosts_for(const std::string& name) {
  std::vector<WorkerInfo> workers = observer().workers();
  std::erase_if(workers, [](const WorkerInfo& worker) { return !worker.problem.empty(); });
  std::ranges::sort(workers, {}, [&](const WorkerInfo& worker) {
    return digest({name, worker.id});
  });
  return workers;
}

/// Only addresses go: the job's driver must not run a command that a message gave it.
List JobClient::describe_workers(const std::vector<WorkerInfo>& workers) const {
  std::map<std::string, std::vector<std::string>> addresses;
  for (const WorkerInfo& worker : workers) {
    addresses[worker.id] = {worker.address};
  }
  for (const WorkerRecord& record :
       source_.directory ? source_.directory->records() : std::vector<WorkerRecord>()) {
    if (const auto found = addresses.find(record.id); found != addresses.end()) {
      found->second = record.alternatives;
      found->second.insert(found->second.begin(), record.address);
    }
  }
  List described;
  for (const auto& [id, of_worker] : addresses) {
    described.emplace_back(Dict{{"id", id}, {"addresses", to_value(of_worker)}});
  }
  return described;
}

Dict JobClient::start(Dict job) {
  const auto name = job.at("name").as<std::string>();
  if (const std::optional<Dict> other = find(name); other && other->at("ended_at").is_none()) {
    throw BadOption(live_job_message(name));
  }
  std::unique_lock lock(mutex_);
  const std::vector<WorkerInfo> workers = hosts_for(name);
  Dict request = job.at("request").as<Dict>();
  request.set("workers", describe_workers(workers));
  job.set("request", std::move(request));
  job.set("ask", "start");
  std::string refusals;
  for (const WorkerInfo& worker : workers) {
    const auto answers = ask_workers(*observer_, job, answer_time,
                                     [&](const std::string& id) { return id == worker.id; });
    if (answers.empty() && !is_here(job)) {
      throw Unreachable(fmt::format(
          "worker {} was lost as it took the job {}; `callsign jobs` shows whether it has it",
          worker.id, name));
    }
    try {
      Dict status = (answers.empty() ? ask_store(*store_, {{"ask", "status"}, {"name", name}})
                                     : value_of_answer(answers.begin()->second))
                        .as<Dict>();
      lock.unlock();
      if (!is_here(status)) {
        tell(options_,
             fmt::format("the job {} is kept in {} on {}, not in this cluster's directory. It goes "
                         "on, and gives its result, only while a worker sees that folder",
                         name, status.at("kept_in").as<std::string>(), worker.host));
      }
      return status;
    } catch (const LimitExceeded& error) {
      refusals += fmt::format("\n  worker {}: {}", worker.id, error.what());
    }
  }
  if (workers.empty()) {
    throw Unreachable(fmt::format("no worker is connected to take the job {}", name));
  }
  throw LimitExceeded(fmt::format("no worker can take the job {}:{}", name, refusals));
}

}  // namespace callsign::driver
