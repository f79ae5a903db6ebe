#include "client/worker_source.hpp"

#include "transport/address.hpp"

#include <fmt/core.h>

namespace callsign::driver {

std::pair<transport::ClusterKey, WorkerSource> locate_cluster(const std::string& name,
                                                              const ConnectOptions& options) {
  const ClusterDirectory directory(name);
  for (const std::string& address : options.addresses) {
    if (transport::Address::parse(address).port == 0) {
      throw BadOption(fmt::format("the address '{}' has no port; write HOST:PORT", address));
    }
  }
  if (!options.addresses.empty() && options.key_file.empty() &&
      !std::filesystem::exists(directory.path())) {
    throw Unauthorized(
        fmt::format("there is no key in {}; name the workers' cluster or their key file",
                    directory.path().string()));
  }
  return {options.key_file.empty() ? directory.key() : read_key_file(options.key_file),
          {options.addresses, options.addresses.empty() ? std::optional(directory) : std::nullopt}};
}

}  // namespace callsign::driver
