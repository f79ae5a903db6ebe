// An actor is a call that goes on after its constructor has returned: it keeps its executor and
// resources, and is answered only when it ends.
#pragma once

#include "tables.hpp"

namespace callsign::worker::dispatch {

/// The executor of a method's actor. Null for any other call, or if the actor takes no more calls.
Executor* host_of(Driver& driver, const wire::Call& call, const Image& image);
/// For an executor whose constructor has returned.
void start_actor(Tables& tables, Executor& executor);
/// Gives each actor its next call, and stops the idle ones that are released or must drain.
void serve_actors(Tables& tables);
/// `serve_actors` stops it, once a call that is running has had its grace.
void release_actor(Tables& tables, Executor& executor);
/// For an executor that has exited. `how` completes "its process ...".
void end_actor(Tables& tables, Executor& executor, const std::string& how, bool killed_by_us);

}  // namespace callsign::worker::dispatch
