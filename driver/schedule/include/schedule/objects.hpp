#pragma once

#include "schedule/copies.hpp"
#include "schedule/lineage_table.hpp"

#include <unordered_map>

namespace callsign::driver {

/// A driver's stored objects: which workers hold each, how it gets to another, and how it is made
/// again if it is lost. Part of the Scheduler, and like it has no I/O, clock or thread.
///
/// Events only mark objects. `next_change` then acts on one, and names it.
class Objects {
 public:
  class Effects {
   public:
    virtual ~Effects() = default;
    virtual void send(WorkerId worker, wire::Message&& message) = 0;
    virtual std::string address_of(WorkerId worker) = 0;
    /// When the last copy of the result is destroyed, `release` must follow, as a new event.
    virtual std::shared_ptr<void> track(wire::ObjectName name) = 0;
    /// Each `want` gets one of these two. If `shared`, the value must never be written to.
    virtual void fetched(const ResultSlot& slot, wire::Payload value, bool shared) = 0;
    virtual void fail(const ResultSlot& slot, ErrorKind kind, const std::string& message) = 0;
  };

  struct Status {
    bool ready = false;
    /// If it never will be.
    std::optional<Cause> failure{};
  };

  explicit Objects(Effects& effects) : effects_(effects) {}

  /// These two make `outcome` a use of the object.
  void put(Outcome& outcome, wire::ObjectName name, wire::Payload value);
  void use(Outcome& outcome, wire::ObjectName name);
  void release(wire::ObjectName name);
  /// A task has been given the object, so it must never take another value.
  void mark_read(wire::ObjectName name) { entries_.at(name).was_read = true; }
  /// The value is at the worker, unless the result carries it.
  void add_result(wire::ObjectName name, WorkerId worker, const wire::Result& result,
                  const Lineage& lineage);
  void recomputation_failed(wire::ObjectName name, const std::string& message);

  bool exists(wire::ObjectName name) const { return entries_.at(name).exists(); }
  /// Whether it is anywhere. If not, has it computed again.
  Status ensure(wire::ObjectName name);
  /// Whether it is at the worker. If not, starts it on its way.
  Status bring(wire::ObjectName name, WorkerId worker, Time now);
  /// Whether the driver has it, as `value_of` then gives it. If not, starts it on its way.
  Status bring_home(wire::ObjectName name);
  /// After `bring_home`: the driver need not keep its copy while a worker has one.
  void let_go(wire::ObjectName name);
  const wire::Payload& value_of(wire::ObjectName name) const { return entries_.at(name).value; }
  /// Fetches it to the driver's program.
  void want(wire::ObjectName name, ResultSlot slot);
  void abandon_wants(const std::string& reason);

  /// 0 if the object is at the worker, or on its way there.
  std::uint64_t bytes_to_move(wire::ObjectName name, WorkerId worker) const;
  /// A few of the workers that have the object, or are getting it.
  std::vector<WorkerId> some_holders(wire::ObjectName name) const;

  void receive(WorkerId worker, const wire::Holding& holding, Time now);
  void receive(WorkerId worker, wire::Object&& object);
  void worker_draining(WorkerId worker, const std::string& name);
  /// `how` completes "it was lost ...".
  void worker_lost(WorkerId worker, const std::string& how);

  /// An object, and the worker if it is the copy there that has changed.
  using Change = std::pair<wire::ObjectName, std::optional<WorkerId>>;
  std::optional<Change> next_change();
  /// Tasks to run again, for objects that were lost.
  std::vector<Lineage> take_recomputations() { return std::exchange(recomputations_, {}); }
  std::size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    std::uint64_t size = 0;
    /// The driver's own copy. Unless `keeps_value`, it is only passing through.
    wire::Payload value{};
    bool keeps_value = false;
    bool too_large_for_driver = false;
    bool recomputing = false;
    /// A task or the program has seen the value, so one that is computed again must be the same.
    bool was_read = false;
    std::uint64_t checksum = 0;
    /// What the program fetched. It may have dropped that since, or written to it.
    std::weak_ptr<const std::byte> fetched{};
    std::size_t uses = 0;
    Copies copies{};
    /// The workers that have a copy, and drain.
    std::set<WorkerId> draining{};
    std::optional<WorkerId> fetching_from{};
    std::vector<ResultSlot> wants{};
    const PinnedFunction* made_by = nullptr;
    /// How its last copy was lost. Empty if that was released.
    std::string loss{};
    /// The error, once it can't be made again.
    std::string lost_for_good{};

    std::optional<WorkerId> holder() const { return copies.first(Copy::Phase::held); }
    /// The size of a value that only a lineage needs.
    std::uint64_t idle_bytes() const { return uses == 0 ? value.size() : 0; }
    bool exists() const { return !value.empty() || holder(); }
  };

  struct Place {
    std::set<wire::ObjectName> objects{};
    /// For a worker that drains: how to describe an object's loss, and the bytes rescued so far.
    std::string draining{};
    std::uint64_t rescued_bytes = 0;
  };

  void advance(wire::ObjectName name, Entry& entry);
  void start_transfers(wire::ObjectName name, Entry& entry);
  void leave_draining_workers(wire::ObjectName name, Entry& entry);
  void fetch(wire::ObjectName name, Entry& entry);
  void retire(wire::ObjectName name, Entry& entry);
  void set_copy(wire::ObjectName name, Entry& entry, WorkerId worker, Copy copy);
  void erase_copy(wire::ObjectName name, Entry& entry, WorkerId worker);
  void drop_copy(wire::ObjectName name, Entry& entry, WorkerId worker);
  void drop_copies(wire::ObjectName name, Entry& entry);

  bool recover_fetched_copy(wire::ObjectName name, Entry& entry);
  void recompute(wire::ObjectName name, Entry& entry);
  static std::string describe_loss(const Entry& entry);

  Effects& effects_;
  std::map<wire::ObjectName, Entry> entries_;
  std::unordered_map<WorkerId, Place> places_;
  std::deque<wire::ObjectName> changed_;
  std::deque<Change> changed_copies_;
  std::vector<Lineage> recomputations_;
  LineageTable lineages_{changed_};
};

}  // namespace callsign::driver
