// From a sweep file, or a program's settings, to a study.
#pragma once

#include "study/study_state.hpp"

namespace callsign::driver {

/// Throws BadFile with the file and line, or BadOption if `config` is a Dict.
SweepFile read_sweep_file(const SweepConfig& config, const SweepOptions& overrides = {});

/// Its notices, and the file's, go to standard error.
std::shared_ptr<StudyState> create_study(SweepFile file, const SweepOptions& options,
                                         StudyState::MakeSampler make_sampler = nullptr);

}  // namespace callsign::driver
