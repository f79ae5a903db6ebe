#include "worker_session.hpp"

#include "os/allotment.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::driver {
namespace {

std::uint64_t max_payload_bytes() {
  static const std::uint64_t bytes = os::Allotment::detect().memory_bytes;
  return bytes;
}

constexpr std::chrono::milliseconds first_backoff{100};
constexpr std::chrono::seconds longest_backoff{2};

void show_load(WorkerInfo& info, const wire::Load& load) {
  info.busy_cpus = static_cast<int>(load.busy_cpus);
  info.queued = static_cast<int>(load.queued);
  info.drivers = static_cast<int>(load.drivers);
  info.finished = load.finished;
  info.objects = load.objects;
  info.stored_bytes = load.stored_bytes;
  info.spilled_bytes = load.spilled_bytes;
  info.bytes_from_peers = load.bytes_from_peers;
}

WorkerRecord first_of(const std::vector<WorkerRecord>& records, const std::string& place) {
  return records.empty() ? WorkerRecord{"", place} : records.front();
}

}  // namespace

WorkerSession::WorkerSession(Context& context, const std::string& place,
                             std::vector<WorkerRecord> records)
    : context_(context), records_(std::move(records)), routes_(first_of(records_, place)) {
  const WorkerRecord first = first_of(records_, place);
  info_ = {first.address, "it has not answered yet", first.id, "", first.pid};
  ++context_.census.undecided;
  dial();
}

WorkerSession::~WorkerSession() {
  if (worker_) {
    client_->close({ErrorKind::cancelled, "the driver is done"});
  }
  for (const auto& [task, arguments] : lent_) {
    arguments.mark_not_reusable();
  }
}

void WorkerSession::set_records(std::vector<WorkerRecord>* records) {
  is_listed_ = records != nullptr;
  if (is_listed_) {
    records_ = std::move(*records);
  }
}

void WorkerSession::dial() {
  try {
    if (!records_.empty() && std::ranges::none_of(records_, [&](const WorkerRecord& record) {
          return record.key_fingerprint == context_.key_fingerprint;
        })) {
      throw Unauthorized("it was started with another key than this driver has");
    }
    const std::string* route = routes_.current();
    if (route == nullptr) {
      return;  // The next tick looks again.
    }
    wire::Channel channel(wire::Channel::Storage::private_memory, max_payload_bytes());
    channel.reuse_memory(context_.memory);
    client_ = std::make_unique<transport::Client>(
        context_.network, info_.address, std::move(channel),
        transport::Client::Callbacks{
            [this](wire::Message&& message) { handle(std::move(message)); },
            [this](transport::Dialer::End how) { on_hang_up(how); },
            [this](ErrorKind kind, const std::string& reason) { end(kind, reason); },
            [this] { ask_for_flush(); }},
        *route);
    client_->send(wire::Hello(context_.hello));
    ask_for_flush();
  } catch (const Error& error) {
    end(error.kind(), error.what());
  }
}

void WorkerSession::handle(wire::Message&& message) {
  if (const auto* goodbye = std::get_if<wire::Goodbye>(&message)) {
    end(goodbye->kind, goodbye->reason, goodbye->drained);
  }
  if (has_ended_) {
    return;
  }
  if (!worker_) {
    welcome(message);
    return;
  }
  if (const auto* load = std::get_if<wire::Load>(&message)) {
    show_load(info_, *load);
  } else if (std::holds_alternative<wire::Draining>(message) && info_.problem.empty()) {
    info_.problem = "it is stopping";
    --context_.census.joined;
  }
  if (!lent_.empty()) {
    take_back_arguments(message);
  }
  context_.owner.received(*worker_, std::move(message));
}

void WorkerSession::lend_arguments(wire::Call& call) {
  if (call.arguments.segment() < 0) {
    call.arguments = context_.segments.copy(call.arguments).value_or(call.arguments);
  }
  if (call.arguments.is_reusable()) {
    lent_[call.attempt.task] = call.arguments;
  }
}

/// A task may keep its arguments after it returns, so their segment is reused only if it hasn't.
void WorkerSession::take_back_arguments(const wire::Message& answer) {
  const auto settle = [&](const wire::Attempt& attempt, bool is_free) {
    if (const auto lent = lent_.extract(attempt.task); lent && !is_free) {
      lent.mapped().mark_not_reusable();
    }
  };
  if (const auto* result = std::get_if<wire::Result>(&answer)) {
    settle(result->attempt, result->run.arguments_free);
  } else if (const auto* returned = std::get_if<wire::Returned>(&answer)) {
    settle(returned->attempt, !returned->started);
  } else if (const auto* failure = std::get_if<wire::Failure>(&answer)) {
    settle(failure->attempt, false);
  } else if (const auto* started = std::get_if<wire::Started>(&answer)) {
    settle(started->attempt, false);
  }
}

void WorkerSession::welcome(const wire::Message& message) {
  const auto* welcome = std::get_if<wire::Welcome>(&message);
  if (welcome == nullptr) {
    throw BadMessage("it did not start with a Welcome");
  }
  if (welcome->version < wire::oldest_protocol || welcome->version > wire::newest_protocol) {
    throw Unreachable(
        fmt::format("the worker speaks protocol version {} and the driver speaks version {}; "
                    "upgrade the older one",
                    welcome->version, wire::newest_protocol));
  }
  if (routes_.is_one_of_several() &&
      std::ranges::none_of(
          records_, [&](const WorkerRecord& record) { return record.id == welcome->worker; })) {
    throw Unreachable(fmt::format("another worker, {}, answers", welcome->worker));
  }
  worker_ = context_.owner.joined(*this, *welcome);
  id_ = std::make_shared<const std::string>(welcome->worker);
  backoff_ = {};
  routes_.worked();
  health_ = welcome->health;
  refresh_record();
  info_ = {info_.address,
           "",
           welcome->worker,
           welcome->host,
           static_cast<int>(welcome->pid),
           static_cast<int>(welcome->capacity.cpus),
           in_user_units(welcome->capacity.resources),
           client_->is_local()};
  context_.census.local += info_.is_local ? 1 : 0;
  show_load(info_, welcome->load);
  ++context_.census.joined;
  decide();
}

void WorkerSession::on_hang_up(transport::Dialer::End how) {
  if (how == transport::Dialer::End::closed) {
    end(ErrorKind::unreachable, "the connection closed");
  } else if (how == transport::Dialer::End::refused) {
    end(ErrorKind::unreachable, "nothing accepts connections there");
  } else if (!records_.empty()) {
    // Its record names our key, so the key is not what is wrong.
    end(ErrorKind::unreachable,
        records_.front().tunnel
            ? "the worker is not at the end of its tunnel, or the host allows no forwarding"
            : "something other than the recorded worker listens there");
  } else {
    end(ErrorKind::unauthorized,
        "it broke off the key exchange: it has another key, or is not a Callsign worker");
  }
}

void WorkerSession::end(ErrorKind kind, const std::string& reason, bool drained) {
  if (std::exchange(has_ended_, true)) {
    return;
  }
  if (client_) {
    client_->close({kind, reason});
  }
  for (const auto& [task, arguments] : std::exchange(lent_, {})) {
    arguments.mark_not_reusable();
  }
  context_.census.local -= std::exchange(info_.is_local, false) ? 1 : 0;
  context_.census.joined -= info_.problem.empty() ? 1 : 0;
  problem_ = kind;
  ask_for_flush();
  const std::optional<WorkerId> worker = std::exchange(worker_, std::nullopt);
  if (!worker) {
    return fail_to_join(reason.empty() ? "it said goodbye" : reason);
  }
  info_.problem = reason.empty() ? "it said goodbye" : reason;
  show_load(info_, {});
  until_retry_ = backoff_ = first_backoff;
  context_.owner.lost(*worker, reason, drained);
}

void WorkerSession::fail_to_join(const std::string& reason) {
  const std::optional<std::string> reasons = routes_.failed(reason);
  if (!reasons) {
    until_retry_ = {};
    return;
  }
  info_.problem = *reasons;
  // Each try of a tunnel is an SSH login, so those are spaced further apart.
  const bool logs_in = !records_.empty() && records_.front().tunnel;
  backoff_ = std::clamp<Duration>(2 * backoff_, first_backoff * (logs_in ? 20 : 1),
                                  longest_backoff * (logs_in ? 30 : 1));
  until_retry_ = backoff_;
  for (const WorkerRecord& record : records_) {
    context_.discovery.expire(record);
  }
  decide();
}

void WorkerSession::decide() {
  context_.census.undecided -= std::exchange(is_undecided_, false) ? 1 : 0;
}

void WorkerSession::refresh_record() {
  for (const WorkerRecord& record : records_) {
    if (!record.ssh.empty() && record.id == *id_) {
      context_.discovery.refresh(record);
    }
  }
}

void WorkerSession::ask_for_flush() {
  if (!std::exchange(needs_flush_, true)) {
    context_.owner.needs_flush(*this);
  }
}

void WorkerSession::send(wire::Message&& message) {
  if (auto* call = std::get_if<wire::Call>(&message);
      call != nullptr && info_.is_local && call->arguments.is_large()) {
    lend_arguments(*call);
  }
  client_->send(std::move(message));
  ask_for_flush();
}

void WorkerSession::flush() {
  needs_flush_ = false;
  if (std::exchange(has_ended_, false)) {
    client_.reset();
  } else if (client_) {
    client_->flush();
  }
}

void WorkerSession::tick() {
  const Duration patience =
      worker_ ? context_.worker_timeout : std::min(context_.worker_timeout, routes_.patience());
  if (client_ && client_->tick() > patience) {
    end(ErrorKind::unreachable, "it was silent for " + describe_duration(patience));
  } else if (!client_ && (is_listed_ || is_undecided_) &&
             (until_retry_ -= bounds::tick) <= Duration(0)) {
    dial();
  }
}

WorkerInfo WorkerSession::info() const {
  WorkerInfo info = info_;
  info.bytes_sent = client_ ? client_->channel().payload_bytes_sent() : 0;
  info.bytes_received = client_ ? client_->channel().payload_bytes_received() : 0;
  return info;
}

}  // namespace callsign::driver
