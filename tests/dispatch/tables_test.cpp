#include "worker/dispatch/src/tables.hpp"

#include "support/checks.hpp"

namespace callsign::worker::dispatch {
namespace {

/// The dispatcher's tables, on a worker with two CPUs and one GPU. Its executors do nothing.
class DispatcherTables : Dispatcher::Effects {
 public:
  DispatcherTables() {
    pool.add_image(ImageId{1});
    pool.make_current({{ImageId{1}, {}}});
    image().functions.push_back({"f", Role::function, true, &stats.tally_of("f")});
  }

  Image& image() { return pool.image(ImageId{1}); }
  Driver& add_driver() { return drivers.add(DriverId{drivers.all().size() + 1}, {}); }
  Job& add_job(Driver& driver, const Resources& resources = {}) {
    wire::Call call{.attempt = {wire::TaskId{++jobs_made_}}, .resources = resources};
    return *drivers.enqueue(driver, std::move(call), image(), nullptr, now);
  }
  Driver* next() {
    return drivers.most_deserving([](const Driver& /*driver*/) { return true; });
  }

  Dispatcher::Settings settings{"host", {2, 100, mebibyte, mebibyte, {{gpu_resource, whole_unit}}}};
  Time now{};
  bool has_room = true;
  std::vector<ExecutorId> killed;
  std::vector<ImageId> forgotten;
  FairQueue drivers;
  ExecutorPool pool{settings, *this, now};
  ResourceAccounts accounts{settings.capacity};
  WorkerStats stats;

 private:
  using Ticket = Dispatcher::Ticket;

  bool start(ExecutorId, ImageId, const ExecutorResources&, const wire::Rank*) override {
    return has_room;
  }
  void reply(ExecutorId, wire::Reply&&) override {}
  std::uint16_t free_port() override { return 1; }
  void dismiss(ExecutorId executor) override { killed.push_back(executor); }
  void kill(ExecutorId executor) override { killed.push_back(executor); }
  void forget(ImageId id) override { forgotten.push_back(id); }
  void send(DriverId, wire::Message&&) override {}
  std::uint64_t unsent_bytes(DriverId) override { return 0; }
  std::optional<Ticket> assign(ExecutorId, const wire::Call&, std::span<const wire::Payload>,
                               bool) override {
    return {};
  }
  bool revoke(ExecutorId, Ticket) override { return false; }
  std::uint32_t revoke_rows(ExecutorId, Ticket) override { return 0; }
  void flag_cancelled(ExecutorId, Ticket) override {}
  void flag_suspended(ExecutorId, Ticket) override {}
  bool has_noticed(ExecutorId, Ticket) override { return false; }
  std::string recent_output(ExecutorId) override { return ""; }
  void confirm_checkpoint(ExecutorId) override {}
  void item_taken(ExecutorId, Ticket) override {}
  std::uint64_t memory_bytes(ExecutorId, Ticket) override { return 0; }

  std::uint64_t jobs_made_ = 0;
};

}  // namespace

TEST_SUITE_BEGIN("dispatch");

TEST_CASE_FIXTURE(DispatcherTables, "FairQueue serves the driver that has used least") {
  Driver& busy = add_driver();
  Driver& waiting = add_driver();
  CHECK(next() == nullptr);
  add_job(busy);
  add_job(waiting);
  busy.held_cpus = 2;
  drivers.charge(std::chrono::seconds(5));
  CHECK(busy.usage == 10);
  CHECK(next() == &waiting);
  FairQueue::erase(waiting.queue.begin());
  CHECK(next() == &busy);
}

TEST_CASE_FIXTURE(DispatcherTables, "FairQueue gives no credit for staying away") {
  Driver& busy = add_driver();
  Driver& away = add_driver();
  add_job(busy);
  busy.held_cpus = 1;
  drivers.charge(std::chrono::seconds(100));
  add_job(away);
  CHECK(away.usage > 99);
  away.gone = true;
  drivers.drop_departed();
  CHECK(drivers.all().size() == 2);
  FairQueue::erase(away.queue.begin());
  drivers.drop_departed();
  CHECK(drivers.all().size() == 1);
}

TEST_CASE_FIXTURE(DispatcherTables, "ExecutorPool reuses an executor only for the same needs") {
  Driver& driver = add_driver();
  const Executor* first = image().idle.front();
  CHECK(pool.executor_for(add_job(driver), accounts.free()) == first);
  const Executor* whole =
      pool.executor_for(add_job(driver, {{gpu_resource, whole_unit}}), accounts.free());
  REQUIRE(whole != nullptr);
  CHECK(whole != first);
  // The idle one still has the GPU's memory, so it must exit before another starts.
  Job& half = add_job(driver, {{gpu_resource, whole_unit / 2}});
  CHECK(pool.executor_for(half, accounts.free()) == nullptr);
  CHECK(killed == std::vector{whole->id});
  pool.erase(pool.at(whole->id));
  CHECK(pool.executor_for(half, accounts.free()) != nullptr);
}

TEST_CASE_FIXTURE(DispatcherTables, "ExecutorPool forgets an old image once nothing needs it") {
  pool.add_image(ImageId{2});
  pool.grant_current(add_driver());
  pool.make_current({{ImageId{2}, {}}});
  pool.retire_images(drivers.all());
  CHECK(killed.empty());
  pool.retire_images({});
  REQUIRE(killed.size() == 1);
  CHECK(forgotten.empty());
  pool.erase(pool.at(killed[0]));
  pool.retire_images({});
  CHECK(forgotten == std::vector{ImageId{1}});
}

TEST_CASE_FIXTURE(DispatcherTables, "ResourceAccounts tells each driver of the others' needs") {
  Driver& asking = add_driver();
  Job& job = add_job(asking);
  job.executor = image().idle.front();
  accounts.add_job(job);
  accounts.occupy(*job.executor, job);
  const auto load = [&](const Driver& driver) {
    wire::Load seen;
    accounts.describe(seen, &driver);
    return std::vector{seen.busy_cpus, seen.others_cpus, seen.actors_cpus};
  };
  CHECK(load(asking) == std::vector{1U, 0U, 0U});
  const Driver& other = add_driver();
  accounts.set_paused(job, true, now);
  CHECK(accounts.take_actors_changed());
  CHECK(load(other) == std::vector{1U, 1U, 1U});
  accounts.free_cpus(job, now);
  CHECK(load(other) == std::vector{0U, 0U, 0U});
  accounts.vacate(*job.executor, job);
  accounts.remove_job(job);
  CHECK(accounts.free().cpus() == 2);
  CHECK(accounts.jobs() + accounts.busy_executors() == 0);
}

TEST_CASE("FreeResources packs shares, to leave whole GPUs free") {
  FreeResources free({.cpus = 4, .resources = {{gpu_resource, 2 * whole_unit}}});
  const wire::Call half{.resources = {{gpu_resource, whole_unit / 2}}};
  const ExecutorResources first = free.allot(half).value_or(ExecutorResources());
  free.take(first, half.resources);
  CHECK(free.allot(half).value_or(ExecutorResources()).gpus == first.gpus);
  CHECK(free.largest_request() == Resources{{gpu_resource, whole_unit}});
  CHECK_FALSE(free.allot({.resources = {{gpu_resource, 2 * whole_unit}}}));
}

TEST_CASE_FIXTURE(DispatcherTables, "WorkerStats keeps the latest failures, but no cancellation") {
  const Job& job = add_job(add_driver());
  stats.count_failure(job, {{}, ErrorKind::cancelled, "was cancelled"}, now);
  CHECK(stats.functions().empty());
  for (std::size_t count = 0; count <= bounds::max_kept_failures; ++count) {
    stats.count_failure(job, {{}, ErrorKind::task_failed, std::to_string(count)}, now);
  }
  const List failures = stats.failures(now + std::chrono::seconds(3));
  CHECK(failures.size() == bounds::max_kept_failures);
  CHECK(failures.at(0).at("message") == Value("1"));
  CHECK(failures.at(0).at("seconds") == Value(3.0));
  CHECK(stats.tally_of("f").failed == bounds::max_kept_failures + 1);
}

TEST_SUITE_END();

}  // namespace callsign::worker::dispatch
