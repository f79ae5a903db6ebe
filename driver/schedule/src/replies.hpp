// Who is told a task's news: the program, the task that submitted it, or nobody.
#pragma once

#include "tables.hpp"

namespace callsign::driver::schedule {

/// These two answer a running task's request. It may wake, so it takes back its CPUs.
void reply(Tables& tables, Task& holder, wire::Reply&& reply);
void reply_failure(Tables& tables, Task& holder, std::uint64_t number, const Cause& cause);

/// Each task gets one of these two.
void tell_success(Tables& tables, Task& task, const std::shared_ptr<const std::string>& worker,
                  wire::Result&& result);
void tell_failure(Tables& tables, Task& task, ErrorKind kind, const std::string& message);

void tell_item(Tables& tables, Task& task, wire::Payload item);
void tell_metrics(Tables& tables, Task& task, wire::Payload metrics);

}  // namespace callsign::driver::schedule
