#include "relay_channel.hpp"

#include "os/background.hpp"

namespace callsign::driver {

std::shared_ptr<RelayChannel> RelayChannel::start(std::shared_ptr<DriverLink> link) {
  auto channel = std::make_shared<RelayChannel>(std::move(link));
  os::run_detached([channel] { channel->read(); });
  return channel;
}

std::uint64_t RelayChannel::set_reader(std::weak_ptr<Reader> reader) {
  const std::lock_guard lock(mutex_);
  reader_ = std::move(reader);
  return seen_;
}

void RelayChannel::read() {
  constexpr std::size_t most_at_once = 256;
  while (true) {
    std::vector<wire::Reply> replies;
    while (std::optional<wire::Reply> reply =
               link_->receive(replies.empty() ? bounds::tick : Duration(0))) {
      replies.push_back(std::move(*reply));
      if (replies.size() == most_at_once) {
        break;
      }
    }
    std::unique_lock lock(mutex_);
    const std::uint64_t seen = seen_ += replies.size();
    const std::shared_ptr<Reader> reader = reader_.lock();
    lock.unlock();
    if (reader) {
      reader->take(std::move(replies), seen);
    }
  }
}

const PinnedFunction& RelayChannel::keep(const CatalogEntry& entry, bool is_own_build) {
  const std::lock_guard lock(mutex_);
  const PinnedFunction& function =
      functions_.try_emplace({entry.signature.text(), entry.build}, PinnedFunction::of(entry))
          .first->second;
  if (is_own_build) {
    own_.emplace(entry.signature.name, &function);
  }
  return function;
}

const PinnedFunction* RelayChannel::find(std::string_view name) {
  const std::lock_guard lock(mutex_);
  const auto found = own_.find(name);
  return found != own_.end() ? found->second : nullptr;
}

}  // namespace callsign::driver
