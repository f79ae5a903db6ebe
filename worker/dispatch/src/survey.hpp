// What drivers and people are told of the worker's load.
#pragma once

#include "tables.hpp"

namespace callsign::worker::dispatch {

/// With a driver, it has what the other drivers ask for too.
wire::Load load(const Tables& tables, const Driver* driver = nullptr);
/// Sends each driver the load, if that has changed in a way that matters to it.
void tell_loads(Tables& tables);
/// As Dispatcher::survey.
Dict survey(const Tables& tables);

}  // namespace callsign::worker::dispatch
