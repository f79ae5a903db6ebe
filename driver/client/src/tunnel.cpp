#include "tunnel.hpp"

#include "os/background.hpp"
#include "transport/interfaces.hpp"

#include <fmt/core.h>

namespace callsign::driver {
namespace {

constexpr const char* open_mark = "callsign-tunnel-is-open";

Words command_for(const WorkerRecord& record, const std::string& near) {
  transport::Address far = transport::Address::parse(record.address);
  // Only a worker that listens everywhere has alternatives.
  far.host = record.alternatives.empty() ? far.host : "127.0.0.1";
  return Words(record.ssh.begin(), record.ssh.end() - 1) +
         // ExitOnForwardFailure would also end ssh if a LocalForward in the user's config finds its
         // port taken. If our own forward fails, the connection through it fails anyway.
         Words{"-o",
               "ExitOnForwardFailure=no",
               "-L",
               near + ":" + far.text(),
               record.ssh.back(),
               fmt::format("echo {} && cat", open_mark)};
}

}  // namespace

Tunnel::Tunnel(const WorkerRecord& record) try
    : address_(transport::Address{"127.0.0.1", transport::free_port()}.text()),
      starting_(os::run_detached(
          [command = command_for(record, address_)] { return Subprocess(command); })) {
} catch (const std::system_error& error) {
  throw Unreachable(fmt::format("its tunnel can't be opened: {}", error.what()));
}

bool Tunnel::is_open() {
  if (!ssh_) {
    if (starting_.wait_for(Duration()) != std::future_status::ready) {
      return false;
    }
    ssh_.emplace(starting_.get());
  }
  if (ssh_->poll()) {
    throw Unreachable("its tunnel has ended:" + indented_tail(ssh_->errors()));
  }
  const bool has_opened = ssh_->line_after(open_mark).has_value();
  if (!has_opened && Clock::now() > deadline_) {
    throw Unreachable("the login for its tunnel hangs" + indented_tail(ssh_->errors()));
  }
  return has_opened;
}

}  // namespace callsign::driver
