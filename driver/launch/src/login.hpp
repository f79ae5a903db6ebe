// Commands that run on other hosts, mostly by SSH.
#pragma once

#include "launch/bundle.hpp"
#include "os/subprocess.hpp"

#include <list>

namespace callsign::driver {

/// Whether this error output of `ssh` may mean that the server had too many logins in progress. By
/// default, sshd drops some when more than 10 arrive at once.
bool was_turned_away(const std::string& words);
inline constexpr int most_login_tries = 8;

/// Returns the command that runs `command` remotely. `ssh` is the client, its options and the host.
Words by_ssh(const Words& ssh, const Words& command);

/// A command that is tried again if the server turns it away.
class Login {
 public:
  /// The command's input is `text` plus whatever is later sent through `process`, or else `bundle`.
  Login(Words command, std::string text) : command_(std::move(command)), text_(std::move(text)) {}
  Login(Words command, const Bundle& bundle) : command_(std::move(command)), bundle_(&bundle) {}

  /// Starts the command or polls it. Returns its status once it has ended. Throws Unreachable.
  std::optional<os::ExitStatus> poll();
  /// Null between two tries.
  Subprocess* process() { return process_ ? &*process_ : nullptr; }
  std::optional<std::string> line_after(std::string_view mark) const;
  /// The end of its standard error, as `indented_tail` gives it.
  std::string errors() const { return process_ ? indented_tail(process_->errors()) : ""; }

 private:
  Words command_;
  std::string text_;
  const Bundle* bundle_ = nullptr;
  std::optional<Subprocess> process_;
  int tries_ = 0;
  Time next_try_{};
};

/// Calls `step` on each item repeatedly until it returns true, with at most 32 items active.
template <class Items, class Step>
void in_parallel(Items& items, const Step& step) {
  constexpr std::size_t most_at_once = 32;
  std::list<decltype(&*items.begin())> active;
  for (auto next = items.begin(); next != items.end() || !active.empty(); pause_briefly()) {
    for (; next != items.end() && active.size() < most_at_once; ++next) {
      active.push_back(&*next);
    }
    active.remove_if([&](auto* item) { return step(*item); });
  }
}

/// Pipes the bundle to each command. The keys name the destinations. Throws Unreachable.
void deliver(const Bundle& bundle, const std::map<std::string, Words>& commands);

}  // namespace callsign::driver
