#include "wire/frame_codec.hpp"

#include "text/utf8.hpp"
#include "text/wording.hpp"
#include "wire/capnp_resources.hpp"

#include <protocol.capnp.h>

#include <algorithm>

namespace callsign::wire {
namespace {

using Out = schema::Message::Builder;

template <class Builder>
Builder with_attempt(Builder out, const Attempt& attempt) {
  out.setTask(static_cast<std::uint64_t>(attempt.task));
  out.setAttempt(attempt.number);
  return out;
}

std::uint64_t in_nanos(Duration duration) {
  return static_cast<std::uint64_t>(std::chrono::nanoseconds(duration).count());
}

std::uint32_t in_millis(std::chrono::milliseconds duration) {
  return static_cast<std::uint32_t>(std::min<std::int64_t>(duration.count(), UINT32_MAX));
}

template <class Builder>
void write_run(const RunFacts& run, Builder out) {
  out.setRunNanos(in_nanos(run.time));
  out.setKernel(static_cast<schema::KernelOrigin>(run.kernel));
  out.setKernelNanos(in_nanos(run.kernel_time));
}

void write_payload(const Payload& payload, schema::Payload::Builder out) {
  if (payload.is_large()) {
    out.setChunked(payload.size());
  } else {
    payload.copy_to(
        reinterpret_cast<std::byte*>(out.initHere(static_cast<unsigned>(payload.size())).begin()));
  }
}

void write_load(const Load& load, schema::Load::Builder out) {
  out.setOthersCpus(load.others_cpus);
  out.setBusyCpus(load.busy_cpus);
  out.setQueued(load.queued);
  out.setDrivers(load.drivers);
  out.setFinished(load.finished);
  write_resources(load.others_resources,
                  out.initOthersResources(static_cast<unsigned>(load.others_resources.size())));
  out.setObjects(load.objects);
  out.setStoredBytes(load.stored_bytes);
  out.setSpilledBytes(load.spilled_bytes);
  out.setBytesFromPeers(load.bytes_from_peers);
  out.setActorsCpus(load.actors_cpus);
  write_resources(load.actors_resources,
                  out.initActorsResources(static_cast<unsigned>(load.actors_resources.size())));
  out.setActorsCpuShare(load.actors_cpu_share);
  out.setStalledCpus(load.stalled_cpus);
  out.setStalledCpuShare(load.stalled_cpu_share);
  write_resources(load.stalled_resources,
                  out.initStalledResources(static_cast<unsigned>(load.stalled_resources.size())));
}

void write_name(const ObjectName& name, schema::ObjectName::Builder out) {
  out.setHigh(name.high);
  out.setLow(name.low);
}

void write(const Hello& hello, Out out) {
  auto fields = out.initHello();
  fields.setOldestVersion(hello.oldest_version);
  fields.setNewestVersion(hello.newest_version);
  fields.setDriver(abridge(hello.driver, max_name_bytes));
  fields.setIsWorker(hello.is_worker);
  fields.setIsObserver(hello.is_observer);
  fields.setWantsOutput(hello.wants_output);
  fields.setWantsTimings(hello.wants_timings);
}

void write(const Goodbye& goodbye, Out out) {
  auto fields = out.initGoodbye();
  fields.setKind(static_cast<schema::ErrorKind>(goodbye.kind));
  fields.setDrained(goodbye.drained);
  fields.setReason(abridge(goodbye.reason, bounds::max_error_bytes));
}

void write(const Welcome& welcome, Out out) {
  auto fields = out.initWelcome();
  fields.setVersion(welcome.version);
  fields.setWorker(welcome.worker);
  fields.setHost(welcome.host);
  fields.setPid(welcome.pid);
  fields.setCpus(welcome.capacity.cpus);
  fields.setMaxCalls(welcome.capacity.max_calls);
  fields.setCreditBytes(welcome.capacity.credit_bytes);
  fields.setMaxPayloadBytes(welcome.capacity.max_payload_bytes);
  write_payload(welcome.catalog, fields.initCatalog());
  write_load(welcome.load, fields.initLoad());
  const Resources& resources = welcome.capacity.resources;
  write_resources(resources, fields.initResources(static_cast<unsigned>(resources.size())));
  fields.setCallsignVersion(welcome.health.version);
  fields.setCompiler(mend_utf8(abridge(welcome.health.compiler, max_name_bytes)));
  fields.setProblems(mend_utf8(abridge(welcome.health.problems, 4 * kibibyte)));
  fields.setEdited(mend_utf8(abridge(welcome.health.edited, max_short_text_bytes)));
  fields.setBulkToken(welcome.bulk.token);
  fields.setBulkPort(welcome.bulk.port);
  fields.setMainPort(welcome.bulk.main_port);
  auto variants = fields.initVariants(static_cast<unsigned>(welcome.variants.size()));
  for (unsigned at = 0; at < variants.size(); ++at) {
    variants.set(at, static_cast<std::uint64_t>(welcome.variants[at]));
  }
}

void write_rank(const Rank& rank, schema::Rank::Builder out) {
  out.setGangNanos(rank.gang.nanos);
  out.setGangDriver(rank.gang.driver);
  out.setGangTask(static_cast<std::uint64_t>(rank.gang.task));
  out.setRank(rank.rank);
  out.setRanks(rank.ranks);
  out.setLocalRank(rank.local_rank);
  out.setLocalRanks(rank.local_ranks);
  out.setHostRank(rank.host_rank);
  out.setMasterHost(rank.master_host);
  out.setMasterPort(rank.master_port);
  out.setOwnHost(rank.own_host);
  out.setHostGpus(rank.host_gpus);
}

void write(const Call& call, Out out) {
  auto fields = with_attempt(out.initCall(), call.attempt);
  fields.setFunction(call.function);
  write_payload(call.arguments, fields.initArguments());
  if (!call.checkpoint.empty()) {
    write_payload(call.checkpoint, fields.initCheckpoint());
  }
  fields.setCpus(call.cpus);
  fields.setRunTimeoutMillis(in_millis(call.run_timeout));
  fields.setGraceMillis(in_millis(call.grace));
  if (!call.resources.empty()) {
    write_resources(call.resources,
                    fields.initResources(static_cast<unsigned>(call.resources.size())));
  }
  if (!call.inputs.empty()) {
    write_payload(call.inputs, fields.initInputs());
    auto names = fields.initStored(static_cast<unsigned>(call.stored.size()));
    for (unsigned at = 0; at < names.size(); ++at) {
      write_name(call.stored[at], names[at]);
    }
  }
  if (call.result_name) {
    write_name(call.result_name, fields.initResultName());
  }
  fields.setActor(static_cast<std::uint64_t>(call.actor));
  fields.setVariant(static_cast<std::uint64_t>(call.variant));
  fields.setTrial(call.trial);
  fields.setSeed(call.seed);
  fields.setCpuShare(call.cpu_share);
  fields.setFreshProcess(call.fresh_process);
  fields.setCacheStep(static_cast<schema::Call::CacheStep>(call.cache_step));
  fields.setParent(static_cast<std::uint64_t>(call.parent));
  fields.setDepth(call.depth);
  fields.setRows(call.rows);
  fields.setRowsDone(call.rows_done);
  if (call.rank) {
    write_rank(*call.rank, fields.initRank());
  }
}

void write(const Request& request, Out out) {
  auto fields = with_attempt(out.initRequest(), request.attempt);
  fields.setCaller(static_cast<std::uint64_t>(request.caller));
  fields.setKind(static_cast<schema::Request::Kind>(request.kind));
  fields.setNumber(request.number);
  write_payload(request.details, fields.initDetails());
  write_payload(request.value, fields.initValue());
}

void write(const Reply& reply, Out out) {
  auto fields = with_attempt(out.initReply(), reply.attempt);
  fields.setKind(static_cast<schema::Reply::Kind>(reply.kind));
  fields.setNumber(reply.number);
  write_payload(reply.details, fields.initDetails());
  write_payload(reply.value, fields.initValue());
  if (reply.object) {
    write_name(reply.object, fields.initObject());
  }
}

void write(const Stalled& stalled, Out out) {
  with_attempt(out.initStalled(), stalled.attempt).setIsStalled(stalled.is_stalled);
}

void write(const Reserved& reserved, Out out) {
  auto fields = with_attempt(out.initReserved(), reserved.attempt);
  fields.setPort(reserved.port);
  fields.setGpus(reserved.gpus);
}

void write(const GangStep& step, Out out) {
  with_attempt(out.initGangStep(), step.attempt)
      .setStep(static_cast<schema::GangStep::Step>(step.step));
}

void write(const Result& result, Out out) {
  auto fields = with_attempt(out.initResult(), result.attempt);
  write_payload(result.value, fields.initValue());
  write_run(result.run, fields);
  fields.setStoredBytes(result.stored_bytes);
  fields.setArgumentsFree(result.run.arguments_free);
  fields.setChecksum(result.run.checksum);
  fields.setWitness(result.run.witness);
}

void write(const RunProgress& progress, Out out) {
  auto fields = with_attempt(out.initRunProgress(), progress.attempt);
  fields.setDone(progress.done);
  fields.setKept(progress.kept);
  write_payload(progress.value, fields.initValue());
  fields.setRunNanos(in_nanos(progress.time));
}

template <class Failed>
void write_failure(const Failed& failure, schema::Failure::Builder out) {
  with_attempt(out, failure.attempt).setKind(static_cast<schema::ErrorKind>(failure.kind));
  out.setMessage(abridge(failure.message, bounds::max_error_bytes));
}

void write(const Failure& failure, Out out) {
  auto fields = out.initFailure();
  write_failure(failure, fields);
  fields.setException(data_of(os::as_bytes(failure.exception)));
}

void write(const Lingering& lingering, Out out) {
  auto fields = out.initLingering();
  write_failure(lingering, fields.initFailure());
  fields.setFreedCpus(lingering.freed_cpus);
  fields.setNoticed(lingering.noticed);
}

void write(const Returned& returned, Out out) {
  with_attempt(out.initReturned(), returned.attempt).setStarted(returned.started);
}

void write(const Checkpoint& checkpoint, Out out) {
  auto fields = with_attempt(out.initCheckpoint(), checkpoint.attempt);
  write_payload(checkpoint.value, fields.initValue());
  fields.setIsFolderUpdate(checkpoint.is_folder_update);
}

void write(const Item& item, Out out) {
  write_payload(item.value, with_attempt(out.initItem(), item.attempt).initValue());
}

void write(const Metrics& metrics, Out out) {
  write_payload(metrics.value, with_attempt(out.initMetrics(), metrics.attempt).initValue());
}

void write(const Output& output, Out out) {
  write_payload(output.value, with_attempt(out.initOutput(), output.attempt).initValue());
}

void write(const Prepared& prepared, Out out) {
  with_attempt(out.initPrepared(), prepared.attempt);
}

void write(const Hold& hold, Out out) {
  auto fields = out.initHold();
  write_name(hold.name, fields.initName());
  fields.setSource(hold.source);
}

void write(const Holding& holding, Out out) {
  auto fields = out.initHolding();
  write_name(holding.name, fields.initName());
  fields.setHeld(holding.held);
  fields.setIsArriving(holding.is_arriving);
  fields.setProblem(abridge(holding.problem, max_short_text_bytes));
}

void write(const Object& object, Out out) {
  auto fields = out.initObject();
  write_name(object.name, fields.initName());
  write_payload(object.value, fields.initValue());
  fields.setFound(object.found);
}

void write(const Fetch& fetch, Out out) { write_name(fetch.name, out.initFetch()); }
void write(const Release& release, Out out) { write_name(release.name, out.initRelease()); }
void write(const Taken& taken, Out out) { with_attempt(out.initTaken(), taken.attempt); }
void write(const Started& started, Out out) { with_attempt(out.initStarted(), started.attempt); }
void write(const Recall& recall, Out out) { with_attempt(out.initRecall(), recall.attempt); }
void write(const RecallRefused& refused, Out out) {
  with_attempt(out.initRecallRefused(), refused.attempt);
}
void write(const Cancel& cancel, Out out) { with_attempt(out.initCancel(), cancel.attempt); }
void write(const Suspend& suspend, Out out) { with_attempt(out.initSuspend(), suspend.attempt); }
void write(const Acknowledged& message, Out out) {
  with_attempt(out.initAcknowledged(), message.attempt);
}
void write(const Load& load, Out out) { write_load(load, out.initLoad()); }
void write(const Draining& /*draining*/, Out out) { out.setDraining(); }
void write(const Shutdown& /*shutdown*/, Out out) { out.setShutdown(); }
void write(const Reload& /*reload*/, Out out) { out.setReload(); }

void write(const Reloaded& reloaded, Out out) {
  auto fields = out.initReloaded();
  fields.setProblem(abridge(reloaded.problem, bounds::max_error_bytes));
  write_payload(reloaded.catalog, fields.initCatalog());
}

void write(const Printed& printed, Out out) {
  auto fields = out.initPrinted();
  fields.setTask(abridge(printed.task, max_name_bytes));
  fields.setLines(printed.lines);
}

void write(const Backlog& backlog, Out out) { write_payload(backlog.value, out.initBacklog()); }

void write(const Timing& timing, Out out) {
  auto fields = with_attempt(out.initTiming(), timing.attempt);
  fields.setExecutor(timing.executor);
  fields.setArrivedNanos(in_nanos(timing.arrived.time_since_epoch()));
  fields.setStartedNanos(in_nanos(timing.started.time_since_epoch()));
  write_run(timing.run, fields);
}

void write(const Question& question, Out out) {
  auto fields = out.initQuestion();
  fields.setNumber(question.number);
  if (!question.value.empty()) {
    write_payload(question.value, fields.initJob());
  } else {
    question.log_from ? fields.setLogFrom(*question.log_from) : fields.setStatus();
  }
}

void write(const Answer& answer, Out out) {
  auto fields = out.initAnswer();
  fields.setNumber(answer.number);
  write_payload(answer.value, fields.initValue());
}

}  // namespace

std::size_t encoded_bytes(const Message& message) {
  constexpr std::size_t fixed_bytes = 232;
  std::size_t bytes = fixed_bytes;
  for_each_payload(
      message, [&](const Payload& payload) { bytes += payload.is_large() ? 0 : payload.size(); });
  if (const auto* failure = std::get_if<Failure>(&message)) {
    bytes += std::min(failure->message.size(), bounds::max_error_bytes) + failure->exception.size();
  } else if (const auto* lingering = std::get_if<Lingering>(&message)) {
    bytes += std::min(lingering->message.size(), bounds::max_error_bytes);
  } else if (const auto* call = std::get_if<Call>(&message)) {
    bytes += call->stored.size() * sizeof(ObjectName) + call->resources.size() * fixed_bytes;
    bytes += call->rank ? 4 * fixed_bytes + call->rank->host_gpus.size() : 0;
  } else if (const auto* reserved = std::get_if<Reserved>(&message)) {
    bytes += reserved->gpus.size();
  } else if (const auto* load = std::get_if<Load>(&message)) {
    bytes += (1 + load->others_resources.size() + load->actors_resources.size() +
              load->stalled_resources.size()) *
             fixed_bytes;
  } else if (const auto* hold = std::get_if<Hold>(&message)) {
    bytes += hold->source.size();
  } else if (const auto* holding = std::get_if<Holding>(&message)) {
    bytes += std::min(holding->problem.size(), max_short_text_bytes);
  } else if (const auto* reloaded = std::get_if<Reloaded>(&message)) {
    bytes += std::min(reloaded->problem.size(), bounds::max_error_bytes);
  } else if (const auto* printed = std::get_if<Printed>(&message)) {
    bytes += printed->task.size() + printed->lines.size();
  }
  return bytes;
}

os::Buffer encode_frame(std::uint64_t acknowledged, std::span<const Message> messages,
                        bool is_bulk) {
  std::size_t expected_bytes = 64;
  for (const Message& message : messages) {
    expected_bytes += encoded_bytes(message);
  }
  return build_message<schema::Frame>(expected_bytes, [&](schema::Frame::Builder out) {
    out.setAcknowledged(acknowledged);
    out.setIsBulk(is_bulk);
    auto list = out.initMessages(static_cast<unsigned>(messages.size()));
    unsigned position = 0;
    for (const Message& message : messages) {
      std::visit([&](const auto& fields) { write(fields, list[position++]); }, message);
    }
  });
}

}  // namespace callsign::wire
