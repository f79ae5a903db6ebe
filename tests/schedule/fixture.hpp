// A scheduler's tables, with workers and tasks that a test adds by hand.
#pragma once

#include "driver/schedule/src/tables.hpp"
#include "support/checks.hpp"

namespace callsign::driver::schedule {

class SchedulerTables : Scheduler::Effects {
 public:
  Worker& add_worker(std::uint32_t cpus, const std::string& host = "host",
                     const Resources& resources = {}) {
    const Catalog catalog{{parse_signature("f(x) -> int"), "build", "module"}};
    const WorkerId id{++workers_made_};
    const wire::Welcome welcome{.worker = std::to_string(workers_made_),
                                .host = host,
                                .capacity = {cpus, 100, mebibyte, mebibyte, resources},
                                .catalog = encode_catalog(catalog)};
    const auto [worker, group] = tables.workers.add(id, welcome);
    tables.workers.join(worker, group);
    tables.queues.route_all(tables.now);
    return worker;
  }

  TaskRequest request(const TaskOptions& options = {}, std::vector<ResultSlot> inputs = {}) {
    return {wire::TaskId{++tasks_made_},
            &tables.workers.functions().pin("f"),
            wire::encode_value(List{1}),
            options,
            tables.now,
            std::make_shared<Outcome>(),
            std::move(inputs)};
  }

  TaskRef queue_task(const TaskOptions& options = {}, wire::VariantName variant = {}) {
    const auto task = tables.tasks.add(request(options), variant);
    tables.tasks.move_to(task, Task::Phase::queued);
    return task;
  }

  Tables tables{*this, nullptr, 1, WorkerTable(false)};
  std::vector<wire::Message> sent;

 private:
  void send(WorkerId /*worker*/, wire::Message&& message) override { sent.push_back(message); }
  std::string address_of(WorkerId /*worker*/) override { return "address"; }
  std::shared_ptr<void> track(wire::ObjectName /*name*/) override { return nullptr; }
  void fetched(const ResultSlot& /*slot*/, wire::Payload /*value*/, bool /*shared*/) override {}
  void fail(const ResultSlot& /*slot*/, ErrorKind /*kind*/, const std::string& /*text*/) override {}
  void succeed(const ResultSlot& /*slot*/, const std::shared_ptr<const std::string>& /*worker*/,
               wire::Result&& /*result*/) override {}
  void rows_succeeded(const RowRange& /*rows*/, wire::Payload /*results*/,
                      Duration /*time*/) override {}
  void rows_settled(const RowRange& /*rows*/, const ResultSlot& /*slot*/) override {}
  ResultSlot make_slot(wire::TaskId /*id*/) override { return std::make_shared<Outcome>(); }
  wire::TaskId next_task_id() override { return wire::TaskId{++tasks_made_}; }
  std::uint64_t wall_time() override { return tasks_made_; }
  void item(const ResultSlot& /*slot*/, wire::Payload /*value*/) override {}
  void reported(const ResultSlot& /*slot*/, wire::Payload /*metrics*/) override {}
  void notice(const std::string& /*text*/) override {}

  std::uint64_t workers_made_ = 0;
  std::uint64_t tasks_made_ = 0;
};

}  // namespace callsign::driver::schedule
