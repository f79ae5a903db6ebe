// Jobs that make calls of their own. The worker passes their requests and the driver's replies on
// unread, except that a job lends out its CPUs while it waits.
#pragma once

#include "tables.hpp"

namespace callsign::worker::dispatch {

/// Throws BadMessage if the executor has no job.
void on_request(Tables& tables, Executor& executor, wire::Request&& request);
void on_reply(Tables& tables, Job& job, wire::Reply&& reply);

}  // namespace callsign::worker::dispatch
