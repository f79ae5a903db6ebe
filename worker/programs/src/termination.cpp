#include "termination.hpp"

#include "os/process_table.hpp"

#include <unistd.h>

#include <csignal>
#include <set>
#include <thread>

namespace callsign::worker {
namespace {

/// Whether `child` was forked without exec, or started by Python's multiprocessing or loky.
bool is_helper_of(pid_t child, pid_t parent) {
  const std::string command = os::command_line(child);
  return command == os::command_line(parent) ||
         command.find("from multiprocessing.") != std::string::npos ||
         command.find("loky.backend.") != std::string::npos;
}

}  // namespace

Pause::Pause(pid_t program) : processes_(os::process_tree(program)) {
  for (const pid_t process : processes_) {
    ::kill(process, SIGSTOP);
  }
  // A signal takes a moment to arrive.
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

Pause::~Pause() {
  for (const pid_t process : processes_) {
    ::kill(process, SIGCONT);
  }
}

bool Termination::Process::is_alive() const {
  return !identity.empty() && os::process_identity(id) == identity;
}

Termination::Termination(pid_t program, Time deadline) : deadline_(deadline) {
  const std::vector<pid_t> tree = os::process_tree(program);
  std::set<pid_t> spared;
  for (const pid_t parent : tree) {
    if (!spared.contains(parent) && !os::handles_signal(parent, SIGTERM)) {
      continue;
    }
    for (const pid_t child : os::children_of(parent)) {
      if (::getpgid(child) == program && is_helper_of(child, parent)) {
        spared.insert(child);
        helpers_.push_back(
            {{child, os::process_identity(child)}, {parent, os::process_identity(parent)}});
      }
    }
  }
  if (spared.empty()) {
    ::kill(-program, SIGTERM);
    return;
  }
  for (const pid_t process : tree) {
    if (!spared.contains(process) && ::getpgid(process) == program) {
      ::kill(process, SIGTERM);
    }
  }
}

void Termination::signal_helpers() {
  std::erase_if(helpers_, [this](const Helper& helper) {
    const bool is_due = Clock::now() >= deadline_ || !helper.parent.is_alive();
    if (is_due && helper.itself.is_alive()) {
      ::kill(helper.itself.id, SIGTERM);
    }
    return is_due;
  });
}

}  // namespace callsign::worker
