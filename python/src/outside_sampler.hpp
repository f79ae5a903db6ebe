#pragma once

#include "bindings.hpp"
#include "study/study_state.hpp"

namespace callsign::python {

/// Lets a callsign._optuna.Adapter choose the points. The GIL must be held here, but not later.
driver::StudyState::MakeSampler outside_sampler(nb::handle adapter);

}  // namespace callsign::python
