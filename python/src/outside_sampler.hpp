#pragma once

#include "bindings.hpp"
#include "study/ledger.hpp"

namespace callsign::python {

/// Lets a callsign._optuna.Adapter choose the points. The GIL must be held here, but not later.
driver::Ledger::MakeSampler outside_sampler(nb::handle adapter);

}  // namespace callsign::python
