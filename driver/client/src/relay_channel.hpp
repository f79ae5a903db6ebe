#pragma once

#include "modules/nested_calls.hpp"
#include "schedule/function_directory.hpp"

#include <mutex>

namespace callsign::driver {

/// What outlasts an executor's tasks: its link, the thread that reads replies from that, and the
/// functions that have been looked up.
class RelayChannel {
 public:
  /// The running task's end. It is called on the channel's thread.
  class Reader {
   public:
    virtual ~Reader() = default;
    /// With the replies that have come, or with none every bounds::tick. Some may be for an earlier
    /// task. `seen` counts all replies so far.
    virtual void take(std::vector<wire::Reply> replies, std::uint64_t seen) = 0;
  };

  explicit RelayChannel(std::shared_ptr<DriverLink> link) : link_(std::move(link)) {}
  static std::shared_ptr<RelayChannel> start(std::shared_ptr<DriverLink> link);

  DriverLink& link() const { return *link_; }
  /// Returns how many replies have come before it.
  std::uint64_t set_reader(std::weak_ptr<Reader> reader);
  /// No two requests of one executor have the same.
  std::uint64_t next_number() { return ++numbers_; }

  /// The result lives as long as the channel. Only a function of the executor's own build is sure
  /// to be the same for every driver, so only such a one is found by its name.
  const PinnedFunction& keep(const CatalogEntry& entry, bool is_own_build);
  const PinnedFunction* find(std::string_view name);

 private:
  [[noreturn]] void read();

  std::shared_ptr<DriverLink> link_;
  std::atomic<std::uint64_t> numbers_ = 0;
  std::mutex mutex_;
  std::weak_ptr<Reader> reader_;
  std::uint64_t seen_ = 0;
  std::map<std::pair<std::string, std::string>, PinnedFunction> functions_;
  std::map<std::string, const PinnedFunction*, std::less<>> own_;
};

}  // namespace callsign::driver
