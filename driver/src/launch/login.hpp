// Commands that run on other hosts, mostly by SSH.
#pragma once

#include "launch/bundle.hpp"
#include "launch/conversation.hpp"

#include <list>

namespace callsign::driver {

/// Whether these words of `ssh` may mean that the server had too many logins under way. By default
/// it drops some when more than 10 come at once.
bool was_turned_away(const std::string& words);
inline constexpr int most_login_tries = 8;

/// `ssh` and its options, up to the host, with the further words for running `command` there.
Words by_ssh(const Words& ssh, const Words& command);

/// A command that is tried again if the server turns it away.
class Login {
 public:
  /// It reads this text and whatever `talk` sends later, or else the bundle.
  Login(Words command, std::string text) : command_(std::move(command)), text_(std::move(text)) {}
  Login(Words command, const Bundle& bundle) : command_(std::move(command)), bundle_(&bundle) {}

  /// Starts it, or takes in what has come. Empty until it has ended. Throws Unreachable.
  std::optional<os::ExitStatus> listen();
  /// Null between two tries.
  Conversation* talk() { return talk_ ? &*talk_ : nullptr; }
  std::optional<std::string> line_after(std::string_view mark) const;
  /// The end of its standard error, as `indented_tail` gives it.
  std::string errors() const { return talk_ ? indented_tail(talk_->errors()) : ""; }

 private:
  Words command_;
  std::string text_;
  const Bundle* bundle_ = nullptr;
  std::optional<Conversation> talk_;
  int tries_ = 0;
  Time next_try_{};
};

/// Calls `step` on each item until it returns true, and on only so many at a time.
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

/// Gives the bundle to each command, which is keyed by the name of its place. Throws Unreachable.
void deliver(const Bundle& bundle, const std::map<std::string, Words>& commands);

}  // namespace callsign::driver
