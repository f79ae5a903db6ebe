// A cached call is held until its key is known and looked up. It runs only if that misses, and then
// settles once its result is stored.
#pragma once

#include "tables.hpp"

namespace callsign::driver::schedule {

/// For a new task that has the `cache` option. Returns false if it can't be cached, and so must be
/// queued as any other.
bool hold_cached_call(Tables& tables, Task& task);
/// For a held call that has news. Returns true if it must now be queued. It may have gone if not.
bool advance_cached_call(Tables& tables, TaskRef task);

/// The ResultCache's answers. The first returns as `advance_cached_call` does.
bool take_finding(Tables& tables, TaskRef task, ResultCache::Finding&& finding);
void take_summary(Tables& tables, std::uint64_t ticket,
                  std::shared_ptr<const ValueSummary> summary);
void result_stored(Tables& tables, Task& task, std::shared_ptr<const ValueSummary> summary);

/// For a call whose one input now holds its result. Returns false until that is stored.
bool store_result(Tables& tables, Task& task);

/// Erases the dormant calls whose futures have been dropped.
void drop_unwanted_results(Tables& tables);
/// For a driver that is closing: settles the dormant calls, without reading their results.
void settle_unread_results(Tables& tables);

}  // namespace callsign::driver::schedule
