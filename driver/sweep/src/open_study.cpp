#include "sweep/open_study.hpp"

#include "client/notice.hpp"
#include "text/cell.hpp"
#include "text/wording.hpp"
#include "yaml.hpp"

#include <fmt/core.h>

namespace callsign::driver {

SweepFile read_sweep_file(const SweepConfig& config, const SweepOptions& overrides) {
  const auto* path = std::get_if<std::filesystem::path>(&config);
  SweepFile file = path != nullptr ? read_settings(read_yaml(*path, overrides.encoding), *path)
                                   : read_settings(SettingNode::of(std::get<Dict>(config)));
  file.function = overrides.function.empty() ? file.function : overrides.function;
  file.run_cap = overrides.trials ? overrides.trials : file.run_cap;
  file.seed = overrides.seed ? overrides.seed : file.seed;
  if (file.run_cap.value_or(bounds::max_trials) < file.repeats) {
    throw BadOption(fmt::format("each repeat is a trial, so {} need at least as many trials",
                                counted(file.repeats, "repeat")));
  }
  return file;
}

std::shared_ptr<StudyState> create_study(SweepFile file, const SweepOptions& options,
                                         StudyState::MakeSampler make_sampler) {
  const StudyState::Say say = [](const std::string& text) { tell({}, printable(text)); };
  for (const std::string& notice : file.notices()) {
    say(notice);
  }
  return std::make_shared<StudyState>(std::move(file), options, say, std::move(make_sampler));
}

}  // namespace callsign::driver
