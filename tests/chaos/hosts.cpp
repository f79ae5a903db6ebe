#include "chaos/hosts.hpp"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <fstream>

namespace callsign::test {
namespace {

void ip(Words command, const Words& arguments) {
  command.emplace_back("ip");
  command.insert(command.end(), arguments.begin(), arguments.end());
  if (const Output output = run_program(command, {"PATH=/usr/sbin:/usr/bin:/sbin:/bin"});
      output.status != 0) {
    throw std::runtime_error(output.err);
  }
}

}  // namespace

bool enter_private_network() {
  const std::string user = fmt::format("0 {} 1", ::geteuid());
  const std::string group = fmt::format("0 {} 1", ::getegid());
  if (::unshare(CLONE_NEWNET) != 0) {
    if (::unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) {
      return false;
    }
    std::ofstream("/proc/self/setgroups") << "deny";
    std::ofstream("/proc/self/uid_map") << user;
    std::ofstream("/proc/self/gid_map") << group;
  }
  return run_program({"env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "ip", "link", "set", "lo", "up"})
             .status == 0;
}

Host::Host(int number)
    : holder_(
          {.arguments = {"setpriv", "--pdeathsig", "KILL", "unshare", "--net", "sleep", "3600"}}),
      address_(fmt::format("10.77.{}.2", number)) {
  const std::string pid = std::to_string(holder_.pid());
  if (!eventually([&] {
        return std::filesystem::read_symlink("/proc/" + pid + "/ns/net") !=
               std::filesystem::read_symlink("/proc/self/ns/net");
      })) {
    throw std::runtime_error("no namespace was made");
  }
  const std::string cable = fmt::format("cable{}", number);
  ip({"env"}, {"link", "add", cable, "type", "veth", "peer", "name", "eth0", "netns", pid});
  ip({"env"}, {"address", "add", fmt::format("10.77.{}.1/24", number), "dev", cable});
  ip({"env"}, {"link", "set", cable, "up"});
  ip(prefix(), {"address", "add", address_ + "/24", "dev", "eth0"});
  plug(true);
}

Words Host::prefix() const {
  return {"nsenter", fmt::format("--net=/proc/{}/ns/net", holder_.pid())};
}

void Host::plug(bool in) const { ip(prefix(), {"link", "set", "eth0", in ? "up" : "down"}); }

}  // namespace callsign::test
