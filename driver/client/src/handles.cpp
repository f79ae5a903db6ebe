#include "handles.hpp"

#include "client/driver.hpp"

namespace callsign {

using driver::Driver;

std::optional<Value> Stream::next() const { return shared_->state->take_item(); }

void Stream::cancel() const { shared_->state->cancel(); }

const detail::PinnedFunction& Actor::pin(std::string_view method) const {
  return Driver::of(shared_->cluster).pin(shared_->name + "." + std::string(method));
}

detail::AnyFuture Actor::send(std::string_view method, Arguments arguments) const {
  return detail::AnyFuture(
      Driver::call(shared_->cluster, pin(method), std::move(arguments), {.actor = this}).state);
}

Stream Actor::start_stream(std::string_view method, Arguments arguments) const {
  const driver::CallMode how{.as = driver::CallMode::As::stream, .actor = this};
  return Driver::stream_of(shared_->cluster,
                           Driver::call(shared_->cluster, pin(method), std::move(arguments), how));
}

void Actor::release() const { shared_->release(); }

}  // namespace callsign
