#include "login.hpp"

#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::driver {

bool was_turned_away(const std::string& words) {
  const auto has = [&](const char* text) { return words.find(text) != std::string::npos; };
  // OpenSSH names the kex step only before 9.5. "open failed" is a jump host's failure to connect.
  return (has("kex_exchange_identification") || has("Connection closed by") ||
          has("Connection reset by")) &&
         !has("open failed") && !has("Permission denied") && !has("Could not resolve") &&
         !has("Host key verification failed") && !has("ssh: connect to host");
}

Words by_ssh(const Words& ssh, const Words& command) {
  // The user's configuration may forward ports, which these logins must not take.
  return Words(ssh.begin(), ssh.end() - 1) + Words{"-o", "ClearAllForwardings=yes", ssh.back()} +
         command;
}

std::optional<os::ExitStatus> Login::poll() {
  constexpr int status_of_ssh_itself = 255;
  if (Clock::now() < next_try_) {
    return std::nullopt;
  }
  if (!process_) {
    process_.emplace(command_, bundle_ != nullptr ? bundle_->open() : os::Descriptor());
    process_->send(text_);
  }
  const std::optional<os::ExitStatus> status = process_->poll();
  // With LogLevel QUIET, ssh gives no reason.
  if (status && status->code == status_of_ssh_itself && process_->output().empty() &&
      (process_->errors().empty() || was_turned_away(process_->errors())) &&
      ++tries_ < most_login_tries) {
    next_try_ = Clock::now() + std::chrono::milliseconds(400 * tries_);
    process_.reset();
    return std::nullopt;
  }
  return status;
}

std::optional<std::string> Login::line_after(std::string_view mark) const {
  return process_ ? process_->line_after(mark) : std::nullopt;
}

void deliver(const Bundle& bundle, const std::map<std::string, Words>& commands) {
  std::map<std::string, std::optional<Login>> logins;
  for (const auto& [place, command] : commands) {
    logins[place].emplace(command, bundle);
  }
  std::string problems;
  in_parallel(logins, [&](auto& entry) {
    auto& [place, login] = entry;
    const std::optional<os::ExitStatus> status = login->poll();
    if (status && !status->succeeded()) {
      problems += fmt::format("\n  {}: {}{}", place, status->describe(), login->errors());
    }
    if (status) {
      login.reset();
    }
    return status.has_value();
  });
  if (!problems.empty()) {
    throw Unreachable(fmt::format("{} can't be copied to:{}", bundle.files().folder.string(),
                                  abridge(problems, bounds::max_error_bytes)));
  }
}

}  // namespace callsign::driver
