#include "rank_calls.hpp"

#include "sending.hpp"
#include "transport/address.hpp"

namespace callsign::driver::schedule {
namespace {

wire::Rank rank_of(const Tables& tables, const Task& gang_task, std::size_t rank) {
  return {{gang_task.kin->gang_nanos, tables.identity, gang_task.request.id},
          static_cast<std::uint32_t>(rank),
          gang_task.queue->ranks};
}

/// The worker's address without its port. To a gang on several hosts, a loopback address is no use.
std::string host_for_ranks(Tables& tables, const Worker& worker, bool spans_hosts) {
  const std::string host = transport::Address::parse(tables.effects.address_of(worker.id)).host;
  const bool is_loopback = host.starts_with("127.") || host == "::1" || host == "localhost";
  return is_loopback && spans_hosts ? worker.host : host;
}

}  // namespace

void reserve_rank(Tables& tables, Task& gang_task, Worker& worker) {
  Gang& gang = *gang_task.kin->gang;
  const TaskRequest& whole = gang_task.request;
  TaskRequest request{tables.effects.next_task_id(), whole.function, {}, whole.options, {},
                      std::make_shared<Outcome>()};
  request.options.retries = 0;
  request.options.timeout.reset();
  request.handles = whole.handles;
  request.parent = whole.id;
  request.root = whole.depth > 0 ? whole.root : whole.id;
  request.depth = whole.depth;
  request.is_internal = true;
  const auto rank = tables.tasks.add(std::move(request));
  rank->attempt = gang_task.attempt;
  tables.tasks.families().adopt(gang_task, *rank);
  rank->kin->rank = static_cast<std::uint32_t>(gang.ranks.size());
  rank->kin->live_ancestors = gang_task.kin->live_ancestors;
  rank->kin->callee_log = gang_task.callee_log();
  wire::Call call{
      .attempt = rank->current(),
      .function = gang_task.queue->route_to(worker)->function,
      .cpus = rank->queue->cpus,
      .resources = rank->queue->resources,
      .parent = whole.parent,
      .rank = std::make_shared<wire::Rank>(rank_of(tables, gang_task, gang.ranks.size()))};
  gang.ranks.push_back({rank->request.id, worker.id});
  tables.tasks.assign(rank, worker, 0);
  // Only its gang may move it.
  tables.workers.set_phase(*rank, Task::Phase::running);
  if (tables.tracer != nullptr) {
    tables.tracer->sent(call, worker.id, worker.name);
  }
  tables.effects.send(worker.id, std::move(call));
}

void launch_ranks(Tables& tables, Task& gang_task) {
  struct Host {
    std::uint32_t position = 0;
    std::uint32_t ranks = 0;
    std::string gpus{};
  };
  const Gang& gang = *gang_task.kin->gang;
  const bool has_whole_gpus = amount_of(gang_task.queue->resources, gpu_resource) >= whole_unit;
  std::map<std::string, Host> hosts;
  std::vector<std::uint32_t> local_ranks;
  for (const Gang::Rank& rank : gang.ranks) {
    Host& host = hosts
                     .try_emplace(tables.workers.at(rank.worker).host,
                                  Host{static_cast<std::uint32_t>(hosts.size())})
                     .first->second;
    local_ranks.push_back(host.ranks++);
    host.gpus += has_whole_gpus ? (host.gpus.empty() ? "" : ",") + rank.gpus : "";
  }
  const std::string master =
      host_for_ranks(tables, tables.workers.at(gang.ranks[0].worker), hosts.size() > 1);
  // Rank 0 goes last, so that a sweep takes its worker for the trial's.
  for (std::size_t position = gang.ranks.size(); position-- > 0;) {
    Task& rank = *tables.tasks.at(gang.ranks[position].task);
    const Worker& worker = *rank.worker;
    const Host& host = hosts.at(worker.host);
    wire::Rank place = rank_of(tables, gang_task, position);
    place.local_rank = local_ranks[position];
    place.local_ranks = host.ranks;
    place.host_rank = host.position;
    place.master_host = master;
    place.master_port = gang.port;
    place.own_host = host_for_ranks(tables, worker, hosts.size() > 1);
    place.host_gpus = host.gpus;
    wire::Call call;
    describe_call(tables, gang_task, worker, call);
    call.attempt = rank.current();
    call.result_name = {};
    call.variant = {};
    call.rank = std::make_shared<wire::Rank>(std::move(place));
    if (TaskListener* listener = gang_task.listener()) {
      listener->sending(call, *worker.own_id);
    }
    if (position == 0) {
      rank.make_extras().checkpoint = gang_task.checkpoint();
      rank.make_extras().listener = gang_task.extras ? gang_task.extras->listener : nullptr;
    }
    if (tables.tracer != nullptr) {
      tables.tracer->sent(call, worker.id, worker.name);
    }
    tables.effects.send(worker.id, std::move(call));
  }
}

}  // namespace callsign::driver::schedule
