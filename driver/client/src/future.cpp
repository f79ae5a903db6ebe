#include "future_services.hpp"

#include <typeinfo>

namespace callsign::detail {
namespace {

template <class Predicate>
bool wait_on(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
             std::optional<Seconds> limit, const Predicate& ready) {
  if (limit) {
    return changed.wait_for(lock, to_duration(*limit), ready);
  }
  changed.wait(lock, ready);
  return true;
}

/// Call from a catch block. Callsign's own errors are stored as data, like a task's, so that
/// threads share no exception object. A user's subclass is stored as thrown, to keep its type.
AnyFuture::State::Settled outcome_for(const Error& error) {
  const std::exception_ptr thrown = std::current_exception();
  try {
    raise(error.kind(), error.what());
  } catch (const Error& ours) {
    if (typeid(ours) == typeid(error)) {
      return AnyFuture::State::Failure{error.kind(), error.what()};
    }
  }
  return thrown;
}

}  // namespace

struct CompletionQueue::Shared {
  void push(std::size_t number) {
    const std::lock_guard lock(mutex);
    numbers.push_back(number);
    changed.notify_one();
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::size_t> numbers;
};

CompletionQueue::CompletionQueue() : shared_(std::make_shared<Shared>()) {}

void CompletionQueue::watch(const AnyFuture& future, std::size_t number) {
  future.state_->add_watcher(shared_, number);
}

void CompletionQueue::push(std::size_t number) const { shared_->push(number); }

std::optional<std::size_t> CompletionQueue::next(std::optional<Seconds> limit) {
  std::unique_lock lock(shared_->mutex);
  if (!wait_on(shared_->changed, lock, limit, [this] { return !shared_->numbers.empty(); })) {
    return std::nullopt;
  }
  const std::size_t number = shared_->numbers.front();
  shared_->numbers.pop_front();
  return number;
}

bool AnyFuture::State::settle(Settled outcome) {
  const bool first = decide(std::move(outcome));
  announce();
  return first;
}

bool AnyFuture::State::decide(Settled&& outcome) {
  const std::lock_guard lock(mutex_);
  if (done()) {
    return false;
  }
  outcome_ = std::move(outcome);
  done_.store(true, std::memory_order_release);
  return true;
}

void AnyFuture::State::announce() {
  if (!is_awaited_) {
    return;
  }
  std::unique_lock lock(mutex_);
  const std::unique_ptr<Listeners> told = std::move(listeners_);
  std::condition_variable* const waiters = settled_.get();
  lock.unlock();
  if (waiters != nullptr) {
    waiters->notify_all();
  }
  if (told) {
    for (const auto& [watcher, number] : told->watchers) {
      if (const auto queue = watcher.lock()) {
        queue->push(number);
      }
    }
    for (Continuation& continuation : told->continuations) {
      services_->callbacks->post([self = AnyFuture(shared_from_this()),
                                  next = std::exchange(continuation, nullptr)] { next(self); });
    }
  }
}

bool AnyFuture::State::cancel() {
  if (!settle(Failure{ErrorKind::cancelled, "the call was cancelled"})) {
    return false;
  }
  if (const auto parent = task_ == wire::TaskId{} && extras_ ? extras_->parent.lock() : nullptr) {
    parent->cancel();
  } else {
    services_->cancel(task_);
  }
  return true;
}

bool AnyFuture::State::poll() {
  if (done()) {
    return true;
  }
  want();
  services_->awaited(*this);
  return false;
}

void AnyFuture::State::want() {
  if (is_lazy_.load(std::memory_order_relaxed) && is_lazy_.exchange(false)) {
    services_->want(task_);
  }
}

bool AnyFuture::State::wait(std::optional<Seconds> limit) {
  if (!done() && expects_lone_answer_.exchange(false)) {
    limit = poll_inline(limit);
  }
  if (poll()) {
    return true;
  }
  std::unique_lock lock = lock_to_await();
  return wait_on(settled(), lock, limit, [this] { return done(); });
}

std::optional<Seconds> AnyFuture::State::poll_inline(std::optional<Seconds> limit) const {
  if (!limit) {
    services_->poll_inline(*this, std::nullopt);
    return limit;
  }
  const Time start = Clock::now();
  services_->poll_inline(*this, to_duration(*limit));
  return *limit - (Clock::now() - start);
}

const AnyFuture::State::Settled& AnyFuture::State::outcome() {
  wait(std::nullopt);
  if (const auto* failure = std::get_if<Failure>(&outcome_)) {
    raise(failure->kind, failure->message);
  }
  if (const auto* thrown = std::get_if<std::exception_ptr>(&outcome_)) {
    std::rethrow_exception(*thrown);
  }
  return outcome_;
}

std::shared_ptr<AnyFuture::State> AnyFuture::State::with_value() {
  const auto* success = std::get_if<Success>(&outcome_);
  if (success == nullptr || !success->is_stored) {
    return shared_from_this();
  }
  std::unique_lock lock(mutex_);
  std::shared_ptr<State>& fetch = extras().fetch;
  if (fetch) {
    return fetch;
  }
  fetch = std::make_shared<State>(services_, wire::TaskId{});
  lock.unlock();
  if (!services_->fetch(shared_from_this(), fetch)) {
    fetch->settle(Failure{ErrorKind::object_lost,
                          "a large result" +
                              (success->worker ? " on worker " + *success->worker : "") +
                              " was not fetched before the cluster closed: it was lost, or the "
                              "closing was interrupted"});
  }
  return fetch;
}

std::optional<Value> AnyFuture::State::tiny_result() {
  constexpr std::size_t most_bytes = 64;
  const std::lock_guard lock(mutex_);
  const auto* success = std::get_if<Success>(&outcome_);
  if (success == nullptr || success->value.empty() || success->value.size() > most_bytes) {
    return std::nullopt;
  }
  return wire::decode_value(success->value);
}

wire::Payload AnyFuture::State::unread_result() {
  const std::lock_guard lock(mutex_);
  const auto* success = std::get_if<Success>(&outcome_);
  return success != nullptr && !decoded_ ? success->value : wire::Payload();
}

void AnyFuture::State::replace_unread_result(wire::Payload payload) {
  const std::lock_guard lock(mutex_);
  if (!decoded_) {
    std::get<Success>(outcome_).value = std::move(payload);
  }
}

void AnyFuture::State::set_known(std::optional<Value> value) {
  is_put_ = true;
  decoded_ = value ? std::make_unique<Value>(std::move(*value)) : nullptr;
}

void AnyFuture::State::add_item(wire::Payload item) {
  const std::lock_guard lock(mutex_);
  arrivals().items.push_back(std::move(item));
  settled().notify_all();
}

bool AnyFuture::State::wait_for_item(std::optional<Seconds> limit) {
  std::unique_lock lock = lock_to_await();
  if (!has_item()) {
    lock.unlock();
    poll();
    lock.lock();
  }
  return wait_on(settled(), lock, limit, [this] { return done() || has_item(); });
}

std::optional<Value> AnyFuture::State::take_item() {
  std::unique_lock lock(mutex_);
  // Another reader may get to the item first.
  while (!done() && !has_item()) {
    lock.unlock();
    wait_for_item(std::nullopt);
    lock.lock();
  }
  if (!has_item()) {
    lock.unlock();
    outcome();
    return std::nullopt;
  }
  const wire::Payload item = std::move(arrivals_->items.front());
  arrivals_->items.pop_front();
  lock.unlock();
  services_->item_taken(task_);
  return wire::decode_value(item);
}

void AnyFuture::State::add_report(wire::Payload metrics) {
  const std::lock_guard lock(mutex_);
  Arrivals& kept = arrivals();
  kept.report_bytes += metrics.size();
  kept.reports.push_back(std::move(metrics));
  for (; kept.report_bytes > bounds::max_kept_report_bytes; kept.reports.pop_front()) {
    kept.report_bytes -= kept.reports.front().size();
  }
}

Reports AnyFuture::State::reports() {
  poll();
  std::unique_lock lock(mutex_);
  const std::deque<wire::Payload> payloads =
      arrivals_ ? arrivals_->reports : std::deque<wire::Payload>();
  lock.unlock();
  Reports steps;
  for (const wire::Payload& payload : payloads) {
    auto [step, metrics] = wire::decode_value(payload).as<std::pair<Index, Reports::mapped_type>>();
    metrics.merge(steps[step]);
    steps[step] = std::move(metrics);
  }
  return steps;
}

const Value& AnyFuture::State::value() {
  if (std::get<Success>(outcome()).is_stored) {
    return with_value()->value();
  }
  const std::lock_guard lock(mutex_);
  if (!decoded_) {
    wire::Payload& payload = std::get<Success>(outcome_).value;
    decoded_ = std::make_unique<Value>(wire::decode_value(payload));
    // A fetched result is kept, as it may become the only copy of an object that tasks need.
    payload = function_ == nullptr ? payload : wire::Payload();
  }
  return *decoded_;
}

TaskRecord AnyFuture::State::record() {
  wait(std::nullopt);
  const auto* success = std::get_if<Success>(&outcome_);
  if (success == nullptr || !success->worker) {
    return {};
  }
  const wire::RunFacts& run = success->run;
  if (run.is_cached) {
    return {.cached = true};
  }
  return {*success->worker, static_cast<int>(success->attempt) + 1, run.time,
          static_cast<KernelOrigin>(run.kernel), run.kernel_time};
}

std::unique_lock<std::mutex> AnyFuture::State::lock_to_await() {
  std::unique_lock lock(mutex_);
  is_awaited_ = true;
  return lock;
}

std::condition_variable& AnyFuture::State::settled() {
  if (!settled_) {
    settled_ = std::make_unique<std::condition_variable>();
  }
  return *settled_;
}

AnyFuture::State::Extras& AnyFuture::State::extras() {
  if (!extras_) {
    extras_ = std::make_unique<Extras>();
  }
  return *extras_;
}

AnyFuture::State::Arrivals& AnyFuture::State::arrivals() {
  if (!arrivals_) {
    arrivals_ = std::make_unique<Arrivals>();
  }
  return *arrivals_;
}

AnyFuture::State::Listeners& AnyFuture::State::listeners() {
  if (!listeners_) {
    listeners_ = std::make_unique<Listeners>();
  }
  return *listeners_;
}

void AnyFuture::State::add_continuation(Continuation continuation) {
  want();
  std::unique_lock lock = lock_to_await();
  if (!done()) {
    listeners().continuations.push_back(std::move(continuation));
    return;
  }
  lock.unlock();
  continuation(AnyFuture(shared_from_this()));
}

void AnyFuture::State::add_watcher(const std::shared_ptr<CompletionQueue::Shared>& queue,
                                   std::size_t number) {
  poll();
  const std::unique_lock lock = lock_to_await();
  if (done()) {
    queue->push(number);
    return;
  }
  // Drop expired watchers, or calling wait_any in a loop would leak one per iteration.
  std::erase_if(listeners().watchers, [](const auto& watcher) { return watcher.first.expired(); });
  listeners().watchers.emplace_back(queue, number);
}

bool AnyFuture::done() const { return state_->poll(); }
void AnyFuture::wait() const { state_->wait(std::nullopt); }
bool AnyFuture::wait_for(Seconds limit) const { return state_->wait(limit); }
bool AnyFuture::cancel() const { return state_->cancel(); }
TaskRecord AnyFuture::record() const { return state_->record(); }
Reports AnyFuture::reports() const { return state_->reports(); }
AnyFuture::operator Value() const {
  if (state_->task() == wire::TaskId{}) {
    throw NotData("the future of a continuation can't be an argument; pass its result");
  }
  return Ref(state_);
}
const Value& AnyFuture::value() const { return state_->value(); }
const std::shared_ptr<void>& AnyFuture::object() const {
  return std::get<std::shared_ptr<void>>(state_->outcome());
}

std::exception_ptr AnyFuture::error() const {
  try {
    state_->outcome();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

AnyFuture AnyFuture::chain(std::function<std::shared_ptr<void>(const AnyFuture&)> step) const {
  auto next = std::make_shared<State>(state_);
  state_->add_continuation([next, step = std::move(step)](const AnyFuture& settled) {
    try {
      if (!next->done()) {
        next->settle(step(settled));
      }
    } catch (const Error& error) {
      next->settle(outcome_for(error));
    } catch (...) {
      next->settle(std::current_exception());
    }
  });
  return AnyFuture(std::move(next));
}

}  // namespace callsign::detail
