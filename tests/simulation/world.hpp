// A cluster in one thread: the real Scheduler and Dispatcher, with simulated executors and network.
#pragma once

#include "dispatch/dispatcher.hpp"
#include "schedule/scheduler.hpp"
#include "simulation/timeline.hpp"

#include <array>
#include <deque>
#include <variant>

namespace callsign::simulation {

/// These are followed by an actor's constructor and its method.
inline constexpr std::uint32_t function_count = 3;
inline constexpr std::uint32_t constructor_function = 3;
inline constexpr std::uint32_t method_function = 4;
inline constexpr std::array function_names{"f0", "f1", "f2", "A", "A.m"};
const Catalog& functions();
/// A parent's numbers for what is not a child come after this.
inline constexpr std::uint64_t first_spare_number = std::uint64_t{1} << 40U;
/// Both ends of a connection give up on it after this much silence.
inline constexpr Duration silence_limit = 600ms;

/// What a task will do, and what has truly happened to it. Its argument is its number.
struct Task {
  enum class Behaviour { returns, throws, crashes, checkpoints };

  std::size_t driver = 0;
  std::uint32_t function = 0;
  Duration length{};
  Behaviour behaviour = Behaviour::returns;
  bool heeds_flags = false;
  std::size_t argument_bytes = 8;
  driver::TaskOptions options{};
  bool has_large_result = false;
  /// Earlier tasks of its driver, whose futures it takes, and a data set that is put for it, if not
  /// 0.
  std::vector<std::uint64_t> inputs{};
  std::uint64_t data_set = 0;
  /// For a method: the task that builds its actor.
  std::optional<std::uint64_t> actor{};
  /// Of a kernel. It takes no time to compile, so no CPU may idle for it.
  wire::VariantName variant{};

  /// A task with `levels` above 0 has `fan` children in each attempt, which have one level less.
  enum class Style { waits, waits_for_each, forwards, leaves_them, builds_actor };
  Style style = Style::waits;
  std::uint32_t levels = 0;
  std::uint32_t fan = 0;
  /// The leaves of its tree run until they are cancelled.
  bool has_endless_leaves = false;
  /// An actor that it is given, and calls.
  std::optional<std::uint64_t> given_actor{};
  /// For a child: its parent.
  std::optional<std::uint64_t> parent{};
  /// The task whose answer it gives, if its future stands for another's.
  std::optional<std::uint64_t> answers_for{};

  /// A row of a map. Those of one map have consecutive numbers.
  bool is_row = false;

  bool submitted = false;
  bool cancelled = false;
  int settlements = 0;
  int starts = 0;
  int running = 0;
  /// Events that may cost it a retry: a failure while it ran, or a lost worker that had it.
  int mishaps = 0;
  std::uint64_t checkpoints_taken = 0;
  std::uint64_t checkpoint_held = 0;
  /// A method's, until its call ends.
  std::uint64_t uncommitted = 0;
  /// The link by which it was last sent.
  std::uint64_t link = 0;
  Time waiting_since{};
  Time settled_at{};
  std::weak_ptr<void> slot{};
  /// Its driver's program holds this until it lets the future go.
  driver::ResultSlot future{};
  std::optional<ErrorKind> error{};
  int fetches_due = 0;

  /// What its function computes from its inputs' values.
  std::uint64_t input_sum = 0;

  /// A task with no retries has started below it.
  bool must_not_restart = false;
  /// For a gang, by attempt: the ranks that have started, and whether anything has gone wrong.
  std::map<std::uint32_t, std::set<std::uint32_t>> started_ranks{};
  std::set<std::uint32_t> failed_attempts{};

  /// However many ranks of a gang's attempt fail, that is one mishap.
  void add_mishap(std::uint32_t attempt) {
    mishaps += options.ranks == 0 || failed_attempts.insert(attempt).second ? 1 : 0;
  }
};

/// Small enough that stores spill.
inline constexpr std::size_t large_bytes = 4 * mebibyte;

inline std::uint64_t right_answer(std::uint64_t task) { return task * 31 + 7; }
wire::Payload payload_of(std::uint64_t number, std::size_t bytes = 8);
/// Rows of these consecutive numbers, as a run has them.
wire::Payload rows_of(std::uint64_t first, std::uint32_t count = 1);
std::uint64_t number_in(const wire::Payload& payload);

class World;
class Driver;
class Worker;
class Parent;

/// One connection: in order and without loss, until it breaks.
class Link : public std::enable_shared_from_this<Link> {
 public:
  enum End { at_driver, at_worker };

  Link(World& world, Driver& dialer, Worker& listener, std::uint64_t id);

  void send(End to, wire::Message message);
  /// Holds every message for a while. If that is too long, both ends give up, each in its own time.
  void stall(Duration length);
  /// Tells one end that the connection is over, once what was sent before has arrived.
  void hang_up(End to, bool drained = false);
  bool healthy() const;

  Driver& driver;
  Worker& worker;
  const std::uint64_t number;

 private:
  void close(End end, bool drained = false);

  World& world_;
  Duration latency_;
  Time stalled_until_{};
  bool broken_ = false;
  std::array<Time, 2> last_arrival_{};
  std::array<bool, 2> open_{true, true};
};

class Worker final : worker::Dispatcher::Effects, worker::ObjectStore::Effects {
 public:
  Worker(World& world, std::uint32_t cpus, std::uint64_t max_calls, std::uint32_t gpus);

  void accept(const std::shared_ptr<Link>& link);
  void receive(const Link& link, wire::Message&& message);
  void link_closed(const Link& link);

  void exit(bool drained);
  void drain(Duration grace);
  void crash_an_executor();

  bool serving() const { return alive_ && !dispatcher_.draining(); }
  /// Its place among the world's workers.
  std::size_t number() const { return number_; }
  std::uint32_t cpus() const { return cpus_; }
  std::uint64_t bytes_from_peers() const;
  /// Since when at least one CPU has been unused, and since when all have.
  Time partly_idle_since() const { return partly_idle_since_; }
  Time idle_since() const { return idle_since_; }
  Duration time_given_to(std::size_t driver) { return time_given_[driver]; }
  Dict survey() const { return dispatcher_.survey(); }
  std::size_t most_executors() const { return most_executors_; }
  void check_nothing_leaked() const;

 private:
  using ExecutorId = worker::ExecutorId;
  using ImageId = worker::ImageId;
  using Ticket = worker::Dispatcher::Ticket;

  struct Order {
    Ticket ticket;
    wire::Call call;
    std::uint64_t input_sum;
    bool started = false;
    bool cancelled = false;
    /// Null unless it has children.
    std::shared_ptr<Parent> parent{};
    /// It has lent out its CPUs at some time, and may be running beyond the worker's since.
    bool has_waited = false;
    bool is_waiting = false;
    /// For a run, whose `call` has only the arguments of its present row. A report makes it 0.
    std::uint32_t rows_left = 0;
  };

  struct Executor {
    ImageId image;
    worker::ExecutorResources allotted;
    /// The task that built its actor, and the last of that actor's calls to start here.
    std::optional<std::uint64_t> actor{};
    std::uint64_t last_call = 0;
    std::deque<Order> ring{};
    std::deque<std::variant<std::pair<worker::Report, wire::Payload>, wire::Request>> reports{};
    std::uint64_t replies_seen = 0;
    /// For an actor: what it holds, in thousandths of a CPU.
    std::int64_t actor_cpus = 0;
    bool is_for_rank = false;
    bool has_run = false;
    /// It has run a task that must be its last.
    bool is_spent = false;
    Time started_at{};
    std::uint64_t calls = 0;
    bool ready = false;
    bool dead = false;
    /// Its latest task was told to stop.
    bool is_stopping = false;
  };

  void send(worker::DriverId driver, wire::Message&& message) override;
  std::uint64_t unsent_bytes(worker::DriverId driver) override;
  bool start(ExecutorId id, ImageId image, const worker::ExecutorResources& allotted,
             const wire::Rank* rank) override;
  void reply(ExecutorId id, wire::Reply&& reply) override;
  std::uint16_t free_port() override { return 1; }
  std::optional<Ticket> assign(ExecutorId id, const wire::Call& call,
                               std::span<const wire::Payload> stored, bool ahead) override;
  bool revoke(ExecutorId id, Ticket ticket) override;
  std::uint32_t revoke_rows(ExecutorId id, Ticket ticket) override;
  void flag_cancelled(ExecutorId id, Ticket ticket) override;
  void flag_suspended(ExecutorId /*id*/, Ticket /*ticket*/) override {}
  bool has_noticed(ExecutorId /*id*/, Ticket /*ticket*/) override { return false; }
  std::string recent_output(ExecutorId /*id*/) override { return ""; }
  void confirm_checkpoint(ExecutorId id) override;
  std::uint64_t memory_bytes(ExecutorId /*id*/, Ticket /*ticket*/) override { return 0; }
  void dismiss(ExecutorId id) override;
  void kill(ExecutorId id) override;
  void forget(ImageId image) override;
  void item_taken(ExecutorId /*id*/, Ticket /*ticket*/) override {}
  void pull(worker::DriverId driver, const wire::Hold& hold) override;
  void spill(const wire::Payload& payload) override;

  /// Serves a new build of the same functions, or now and then fails to.
  bool load(bool may_fail);

  /// Feeds the dispatcher an event, as the node's loop does.
  void feed(const std::function<void()>& event);
  /// Runs `action` later, if the executor is alive and that order is running then.
  void while_running(ExecutorId id, Ticket ticket, Duration delay,
                     const std::function<void()>& action);
  void run_next(ExecutorId id);
  void begin(ExecutorId id, Order& order);
  /// Does what the task does once its children or the other ranks no longer hold it up.
  void carry_on(ExecutorId id, Order& order);
  void await_ranks(ExecutorId id, Order& order);
  void step_parent(ExecutorId id, Order& order);
  void end(ExecutorId id, worker::Report::Kind kind);
  void stop_running(Executor& executor);
  void report(ExecutorId id, worker::Report news, wire::Payload payload);
  void read_reports_soon(ExecutorId id);
  void read_reports(ExecutorId id);
  void die(ExecutorId id, bool blame_task);
  /// In thousandths of a CPU.
  void count_cpus(std::int64_t change);
  std::int64_t usable_cpus() const;

  World& world_;
  std::size_t number_;
  std::uint32_t cpus_;
  std::uint64_t max_calls_;
  std::uint32_t gpus_;
  wire::Capacity capacity_;
  bool alive_ = true;
  bool is_polling_ = false;
  std::map<worker::DriverId, std::shared_ptr<Link>> links_;
  std::map<ExecutorId, Executor> executors_;
  /// The number of each image's first function.
  std::map<ImageId, std::uint32_t> images_;
  std::uint64_t images_made_ = 0;
  std::size_t reloads_ = 0;
  Ticket tickets_ = 0;
  std::int64_t used_cpus_ = 0;
  std::size_t most_executors_ = 0;
  Time partly_idle_since_;
  Time idle_since_;
  std::map<std::size_t, Duration> time_given_;
  /// Where a Fetch on behalf of another worker leaves its answer.
  wire::Payload fetched_;
  worker::ObjectStore store_;
  worker::Dispatcher dispatcher_;
};

class Driver final : driver::Scheduler::Effects {
 public:
  explicit Driver(World& world);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver() override { *self_ = nullptr; }

  void submit(std::uint64_t number);
  void submit_rows(std::uint64_t first, std::uint32_t count);
  void cancel(std::uint64_t task);
  void cancel_rows(std::uint64_t first, std::uint32_t count);
  void reload();
  void fetch(std::uint64_t number);
  /// Drops the future, and releases the actor if it is one.
  void let_go(std::uint64_t number);
  void receive(const Link& link, wire::Message&& message);
  void link_closed(const Link& link, bool drained);
  void crash();

  bool alive() const { return alive_; }
  List waits() { return scheduler_.waits().groups(); }
  bool has_tasks() const { return alive_ && scheduler_.has_tasks(); }
  /// Whether all has been well between it and every worker since then.
  bool undisturbed_since(Time when) const;
  std::vector<std::shared_ptr<Link>> links() const;
  void check_nothing_leaked() const;
  /// Real time, spent in the Scheduler's own code.
  Duration scheduler_time() const { return scheduler_time_; }

 private:
  struct Connection {
    std::shared_ptr<Link> link;
    bool welcomed = false;
    /// Maps each task's id to its attempt.
    std::map<wire::TaskId, std::uint32_t> unanswered{};
  };

  void send(driver::WorkerId id, wire::Message&& message) override;
  void succeed(const driver::ResultSlot& slot, const std::shared_ptr<const std::string>& worker,
               wire::Result&& result) override;
  void rows_succeeded(const driver::RowRange& rows, wire::Payload results, Duration time) override;
  void rows_settled(const driver::RowRange& rows, const driver::ResultSlot& slot) override;
  driver::ResultSlot make_slot(wire::TaskId id) override;
  wire::TaskId next_task_id() override { return wire::TaskId{++own_ids_}; }
  std::uint64_t wall_time() override;
  void fail(const driver::ResultSlot& slot, ErrorKind kind, const std::string& message) override;
  void notice(const std::string& /*text*/) override {}
  void item(const driver::ResultSlot& /*slot*/, wire::Payload /*value*/) override {}
  void reported(const driver::ResultSlot& /*slot*/, wire::Payload /*metrics*/) override {}
  std::string address_of(driver::WorkerId id) override;
  std::shared_ptr<void> track(wire::ObjectName name) override;
  void fetched(const driver::ResultSlot& slot, wire::Payload value, bool shared) override;

  void feed(const std::function<void()>& event);
  void connect_to_all();
  Task& task_of(wire::TaskId id);
  void note_call(std::uint64_t link, const wire::Call& call);
  void note_reply(const wire::Reply& reply);
  bool has_met_loss() const;
  /// The task, or all the rows that a run has now.
  std::vector<Task*> tasks_of(wire::TaskId id);
  void note_answer(Connection& connection, const wire::Message& message);
  Task& settle(std::uint64_t number);
  void check_success(std::uint64_t number, const wire::Payload& value);
  void check_failure(std::uint64_t number, ErrorKind kind);

  World& world_;
  bool alive_ = true;
  Time disturbed_at_;
  /// What tracked objects post their release to, while the driver exists.
  std::shared_ptr<Driver*> self_ = std::make_shared<Driver*>(this);
  std::map<std::uint64_t, Connection> connections_;
  std::set<const Worker*> connected_;
  /// The program's tasks have their numbers plus one as ids. The scheduler's own come after them.
  std::uint64_t own_ids_ = std::uint64_t{1} << 32U;
  std::unordered_map<wire::TaskId, std::uint64_t> own_numbers_;
  std::unordered_map<wire::TaskId, std::uint32_t> run_lengths_;
  /// By the number of its first row.
  std::map<std::uint64_t, std::shared_ptr<driver::RowGroup>> maps_;
  Duration scheduler_time_{0};
  driver::Scheduler scheduler_;
};

class World {
 public:
  explicit World(std::uint64_t seed) : time(seed) {}

  Worker& add_worker(std::uint32_t cpus, std::uint64_t max_calls = 0, std::uint32_t gpus = 0) {
    return workers.emplace_back(*this, cpus, max_calls, gpus);
  }
  std::uint64_t add_task(Duration delay, const Task& task);
  /// They must have the same options. Returns the number of the first.
  std::uint64_t add_map(Duration delay, std::vector<Task> rows);
  bool all_settled() const;
  std::uint64_t answer_of(std::uint64_t task) const {
    return right_answer(tasks[task].answers_for.value_or(task));
  }
  /// What waits and what runs, a line each, to explain a hang.
  std::string describe();
  /// Crashes, drains, reloads or cuts off something.
  void inject_fault();
  void check_nothing_leaked() const;

  Timeline time;
  std::deque<Task> tasks;
  std::deque<Driver> drivers;
  /// Dead ones stay, since events may still name them.
  std::deque<Worker> workers;
  std::uint64_t links_made = 0;
  std::uint64_t spare_numbers = 0;
  /// A hash of every message so far, with its time and its link.
  std::uint64_t trace = 0;
  Duration longest_latency = 200us;
  /// Whether answers are sometimes repeated, and rings sometimes full.
  bool erratic = false;
  /// Whether workers sometimes can't reach each other, and disks are sometimes full.
  bool peers_fail = false;
  bool disks_fill = false;
  /// Whether workers pass an object on while it arrives, and how long a link takes to carry one.
  bool relays = false;
  std::optional<Duration> transfer_time;
  /// Whether a worker, or a connection to one, has gone.
  bool had_loss = false;
  std::uint64_t bytes_from_drivers = 0;
  std::uint64_t calls_sent = 0;
  /// Whether f2 and the actor are in an image of their own.
  bool two_languages = false;
  /// How many of the next executors hang as they load, and how many a worker has room for.
  int hanging_loads = 0;
  std::size_t max_executors = SIZE_MAX;
  /// Whether a supervisor replaces each worker that stops.
  bool restarts = false;
  /// Whether nothing is made to fail, so that every child must succeed.
  bool is_calm = false;
  /// Whether waiting tasks and actors may hold what other tasks need, which then fail.
  bool may_deadlock = false;
  /// Sets what a new child needs and does.
  std::function<void(Task& child)> shape_child = [](Task& /*child*/) {};
};

/// Runs one random scenario with faults, and returns its `trace`. Throws Violation.
std::uint64_t run_scenario(std::uint64_t seed);
/// The same, with nested tasks, gangs and pools.
std::uint64_t run_shapes_scenario(std::uint64_t seed);

}  // namespace callsign::simulation
