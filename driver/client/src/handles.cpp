#include "handles.hpp"

#include "client/driver.hpp"

namespace callsign {

using driver::Driver;

std::optional<Value> Stream::next() const { return shared_->state->take_item(); }

void Stream::cancel() const { shared_->state->cancel(); }

const detail::PinnedFunction& Actor::pin(std::string_view method) const {
  return Driver::of(shared_->cluster).pin(shared_->name + "." + std::string(method));
}

detail::AnyFuture Actor::send(std::string_view method, Arguments arguments, bool by_value) const {
  return detail::AnyFuture(Driver::call(shared_->cluster, pin(method), std::move(arguments),
                                        {.by_value = by_value, .actor = this})
                               .state);
}

Stream Actor::start_stream(std::string_view method, Arguments arguments) const {
  const driver::CallMode how{.as = driver::CallMode::As::stream, .actor = this};
  return Driver::stream_of(shared_->cluster,
                           Driver::call(shared_->cluster, pin(method), std::move(arguments), how));
}

Keyword Actor::shared(const Keyword& given) const {
  return {given.name, Driver::of(shared_->cluster).share(given.value, false)};
}

void Actor::release() const {
  if (!shared_->released.exchange(true)) {
    shared_->constructor->services().release_actor(shared_->constructor->task());
  }
}

Actor::operator Value() const {
  if (shared_->released) {
    throw Cancelled(shared_->name + " can't be passed to a task: the actor is released");
  }
  // The value keeps the actor, as a copy of this does.
  return Tagged(detail::actor_tag,
                Tuple{{shared_->name, Ref({shared_, shared_->constructor.get()})}});
}

}  // namespace callsign
