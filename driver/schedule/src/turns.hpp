// The two cases in which the usual order and limits would keep a task waiting for ever. Call both
// every bounds::tick.
#pragma once

#include "tables.hpp"

namespace callsign::driver::schedule {

/// Children have their root's turn, so an older task could starve a gang with endless small ones.
/// This moves a gang ahead of those, once nothing that the program submitted before it waits.
void promote_gangs(Tables& tables);
/// If nothing runs, and all that could is held back by the limit on waiting parents, lets one go.
/// They may be waiting for it, through an actor's earlier call or for what its parent holds.
void relieve_parents(Tables& tables);

}  // namespace callsign::driver::schedule
