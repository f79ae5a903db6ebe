#include "wire/frame_codec.hpp"

#include "text/utf8.hpp"
#include "text/wording.hpp"
#include "wire/capnp_resources.hpp"

#include <protocol.capnp.h>

#include <algorithm>

namespace callsign::wire {
namespace {

using Out = schema::Message::Builder;

constexpr std::size_t max_name_bytes = 256;
constexpr std::size_t max_short_text_bytes = kibibyte;
constexpr std::size_t max_messages = 4096;
/// Far longer than any task, and short enough that sums of a few don't overflow.
constexpr std::uint64_t max_nanos = std::uint64_t{1} << 58U;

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
  auto variants = fields.initVariants(static_cast<unsigned>(welcome.variants.size()));
  for (unsigned at = 0; at < variants.size(); ++at) {
    variants.set(at, static_cast<std::uint64_t>(welcome.variants[at]));
  }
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
}

void write(const Result& result, Out out) {
  auto fields = with_attempt(out.initResult(), result.attempt);
  write_payload(result.value, fields.initValue());
  write_run(result.run, fields);
  fields.setStoredBytes(result.stored_bytes);
  fields.setArgumentsFree(result.run.arguments_free);
  fields.setChecksum(result.run.checksum);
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
  question.log_from ? fields.setLogFrom(*question.log_from) : fields.setStatus();
}

void write(const Answer& answer, Out out) {
  auto fields = out.initAnswer();
  fields.setNumber(answer.number);
  write_payload(answer.value, fields.initValue());
}

template <class Reader>
Attempt read_attempt(Reader in) {
  return {TaskId{in.getTask()}, in.getAttempt()};
}

std::string read_text(capnp::Text::Reader in, std::size_t max_bytes) {
  return mend_utf8(abridge(text_of(in), max_bytes));
}

Duration read_nanos(std::uint64_t nanos) {
  return std::chrono::nanoseconds(std::min(nanos, max_nanos));
}

template <class Reader>
RunFacts read_run(Reader in) {
  constexpr int origin_count = static_cast<int>(KernelOrigin::memory) + 1;
  return {read_nanos(in.getRunNanos()),
          known_enum<KernelOrigin>(in.getKernel(), origin_count, "kernel origin"),
          read_nanos(in.getKernelNanos())};
}

/// A kind from a later version becomes bad_message, so that the failure is still reported.
ErrorKind read_kind(schema::ErrorKind kind) {
  return static_cast<int>(kind) < detail::error_kind_count ? static_cast<ErrorKind>(kind)
                                                           : ErrorKind::bad_message;
}

Failure read_failure(schema::Failure::Reader in) {
  const std::string_view exception = os::as_text(bytes_of(in.getException()));
  if (exception.size() > bounds::max_exception_bytes) {
    throw BadMessage("a failure's exception is too large");
  }
  return {read_attempt(in), read_kind(in.getKind()),
          read_text(in.getMessage(), bounds::max_error_bytes), std::string(exception)};
}

Load read_load(schema::Load::Reader in) {
  return {in.getOthersCpus(),     in.getBusyCpus(),    in.getQueued(),
          in.getDrivers(),        in.getFinished(),    read_resources(in.getOthersResources()),
          in.getObjects(),        in.getStoredBytes(), in.getSpilledBytes(),
          in.getBytesFromPeers(), in.getActorsCpus(),  read_resources(in.getActorsResources())};
}

ObjectName read_name(schema::ObjectName::Reader in) { return {in.getHigh(), in.getLow()}; }

class FrameReader {
 public:
  Frame read(schema::Frame::Reader in) {
    frame_.acknowledged = in.getAcknowledged();
    const auto messages = in.getMessages();
    if (messages.size() > max_messages) {
      throw BadMessage("a frame holds more than " + std::to_string(max_messages) + " messages");
    }
    frame_.messages.reserve(messages.size());
    for (const auto message : messages) {
      if (announced_) {
        throw BadMessage("a message with a chunked payload is not the last of its frame");
      }
      frame_.chunked.clear();
      // Nearly all messages are calls or results, so those are decoded in place.
      if (message.isCall()) {
        read_call(message.getCall(), append<Call>());
      } else if (message.isResult()) {
        read_result(message.getResult(), append<Result>());
      } else {
        frame_.messages.push_back(read_one(message));
      }
    }
    if (!announced_) {
      frame_.chunked.clear();
    }
    return std::move(frame_);
  }

 private:
  template <class Kind>
  Kind& append() {
    return std::get<Kind>(frame_.messages.emplace_back(std::in_place_type<Kind>));
  }

  Message read_one(schema::Message::Reader in) {
    switch (in.which()) {
      case schema::Message::HELLO: {
        const auto fields = in.getHello();
        return Hello{fields.getOldestVersion(),
                     fields.getNewestVersion(),
                     read_text(fields.getDriver(), max_name_bytes),
                     fields.getIsWorker(),
                     fields.getIsObserver(),
                     fields.getWantsOutput(),
                     fields.getWantsTimings()};
      }
      case schema::Message::GOODBYE: {
        const auto fields = in.getGoodbye();
        return Goodbye{read_kind(fields.getKind()),
                       read_text(fields.getReason(), bounds::max_error_bytes), fields.getDrained()};
      }
      case schema::Message::WELCOME:
        return read_welcome(in.getWelcome());
      case schema::Message::FAILURE:
        return read_failure(in.getFailure());
      case schema::Message::LINGERING: {
        const auto fields = in.getLingering();
        Failure failure = read_failure(fields.getFailure());
        return Lingering{failure.attempt, failure.kind, std::move(failure.message),
                         fields.getFreedCpus(), fields.getNoticed()};
      }
      case schema::Message::RETURNED: {
        const auto fields = in.getReturned();
        return Returned{read_attempt(fields), fields.getStarted()};
      }
      case schema::Message::CHECKPOINT: {
        const auto fields = in.getCheckpoint();
        return Checkpoint{read_attempt(fields), read_payload(fields.getValue()),
                          fields.getIsFolderUpdate()};
      }
      case schema::Message::RECALL:
        return Recall{read_attempt(in.getRecall())};
      case schema::Message::RECALL_REFUSED:
        return RecallRefused{read_attempt(in.getRecallRefused())};
      case schema::Message::CANCEL:
        return Cancel{read_attempt(in.getCancel())};
      case schema::Message::SUSPEND:
        return Suspend{read_attempt(in.getSuspend())};
      case schema::Message::ACKNOWLEDGED:
        return Acknowledged{read_attempt(in.getAcknowledged())};
      case schema::Message::LOAD:
        return read_load(in.getLoad());
      case schema::Message::DRAINING:
        return Draining{};
      case schema::Message::SHUTDOWN:
        return Shutdown{};
      case schema::Message::RELOAD:
        return Reload{};
      case schema::Message::RELOADED:
        return Reloaded{read_text(in.getReloaded().getProblem(), bounds::max_error_bytes),
                        read_payload(in.getReloaded().getCatalog())};
      default:
        return read_about_data(in);
    }
  }

  Message read_about_data(schema::Message::Reader in) {
    switch (in.which()) {
      case schema::Message::ITEM: {
        const auto fields = in.getItem();
        return Item{read_attempt(fields), read_payload(fields.getValue())};
      }
      case schema::Message::METRICS: {
        const auto fields = in.getMetrics();
        return Metrics{read_attempt(fields), read_payload(fields.getValue())};
      }
      case schema::Message::OUTPUT:
        return Output{read_attempt(in.getOutput()), read_payload(in.getOutput().getValue())};
      case schema::Message::PREPARED:
        return Prepared{read_attempt(in.getPrepared())};
      case schema::Message::TAKEN:
        return Taken{read_attempt(in.getTaken())};
      case schema::Message::STARTED:
        return Started{read_attempt(in.getStarted())};
      case schema::Message::HOLD: {
        const auto fields = in.getHold();
        return Hold{read_name(fields.getName()),
                    read_text(fields.getSource(), max_short_text_bytes)};
      }
      case schema::Message::HOLDING: {
        const auto fields = in.getHolding();
        return Holding{read_name(fields.getName()), fields.getHeld(),
                       read_text(fields.getProblem(), max_short_text_bytes)};
      }
      case schema::Message::FETCH:
        return Fetch{read_name(in.getFetch())};
      case schema::Message::OBJECT: {
        const auto fields = in.getObject();
        return Object{read_name(fields.getName()), read_payload(fields.getValue()),
                      fields.getFound()};
      }
      case schema::Message::RELEASE:
        return Release{read_name(in.getRelease())};
      default:
        return read_for_people(in);
    }
  }

  Message read_for_people(schema::Message::Reader in) {
    switch (in.which()) {
      case schema::Message::PRINTED:
        return Printed{read_text(in.getPrinted().getTask(), max_name_bytes),
                       read_text(in.getPrinted().getLines(), bounds::max_frame_bytes)};
      case schema::Message::TIMING: {
        const auto fields = in.getTiming();
        return Timing{read_attempt(fields), fields.getExecutor(),
                      Time(read_nanos(fields.getArrivedNanos())),
                      Time(read_nanos(fields.getStartedNanos())), read_run(fields)};
      }
      case schema::Message::BACKLOG:
        return Backlog{read_payload(in.getBacklog())};
      case schema::Message::QUESTION: {
        const auto fields = in.getQuestion();
        return Question{fields.getNumber(),
                        fields.isLogFrom() ? std::optional(fields.getLogFrom()) : std::nullopt};
      }
      case schema::Message::ANSWER:
        return Answer{in.getAnswer().getNumber(), read_payload(in.getAnswer().getValue())};
      default:
        throw BadMessage("unknown kind of message " + std::to_string(static_cast<int>(in.which())));
    }
  }

  Welcome read_welcome(schema::Welcome::Reader in) {
    const auto names = in.getVariants();
    std::vector<VariantName> variants;
    for (unsigned at = 0; at < names.size() && at < bounds::max_named_variants; ++at) {
      variants.push_back(VariantName{names[at]});
    }
    return {in.getVersion(),
            read_text(in.getWorker(), max_name_bytes),
            read_text(in.getHost(), max_name_bytes),
            in.getPid(),
            {in.getCpus(), in.getMaxCalls(), in.getCreditBytes(), in.getMaxPayloadBytes(),
             read_resources(in.getResources())},
            read_payload(in.getCatalog()),
            read_load(in.getLoad()),
            std::move(variants),
            {read_text(in.getCallsignVersion(), max_name_bytes),
             read_text(in.getCompiler(), max_name_bytes), read_text(in.getProblems(), 4 * kibibyte),
             read_text(in.getEdited(), max_short_text_bytes)}};
  }

  void read_call(schema::Call::Reader in, Call& call) {
    call.attempt = read_attempt(in);
    call.function = in.getFunction();
    call.cpus = in.getCpus();
    call.run_timeout = std::chrono::milliseconds(in.getRunTimeoutMillis());
    call.grace = std::chrono::milliseconds(in.getGraceMillis());
    call.actor = TaskId{in.getActor()};
    call.variant = VariantName{in.getVariant()};
    call.trial = in.getTrial();
    call.seed = in.getSeed();
    call.arguments = read_payload(in.getArguments());
    if (in.hasCheckpoint() || in.hasInputs()) {
      call.checkpoint = read_payload(in.getCheckpoint());
      call.inputs = read_payload(in.getInputs());
    }
    if (in.hasResources()) {
      call.resources = read_resources(in.getResources());
    }
    if (in.hasResultName()) {
      call.result_name = read_name(in.getResultName());
    }
    if (in.hasStored()) {
      const auto names = in.getStored();
      if (names.size() > bounds::max_stored_inputs) {
        throw BadMessage("a call has too many stored inputs");
      }
      for (const auto name : names) {
        call.stored.push_back(read_name(name));
      }
    }
  }

  void read_result(schema::Result::Reader in, Result& result) {
    result.attempt = read_attempt(in);
    result.value = read_payload(in.getValue());
    result.run = read_run(in);
    result.run.arguments_free = in.getArgumentsFree();
    result.run.checksum = in.getChecksum();
    result.stored_bytes = in.getStoredBytes();
  }

  Payload read_payload(schema::Payload::Reader in) {
    if (in.isChunked() && in.getChunked() > bounds::max_inline_bytes) {
      frame_.chunked.push_back(in.getChunked());
      announced_ = true;
      return {};
    }
    const std::span<const std::byte> bytes =
        in.isHere() ? bytes_of(in.getHere()) : std::span<const std::byte>();
    if (!in.isHere() || bytes.size() > bounds::max_inline_bytes) {
      throw BadMessage("a payload must be in its frame if, and only if, it is at most 64 KiB");
    }
    frame_.chunked.push_back(0);
    return Payload(os::Buffer::copy_of(bytes));
  }

  Frame frame_;
  bool announced_ = false;
};

}  // namespace

std::size_t encoded_bytes(const Message& message) {
  constexpr std::size_t fixed_bytes = 192;
  std::size_t bytes = fixed_bytes;
  for_each_payload(
      message, [&](const Payload& payload) { bytes += payload.is_large() ? 0 : payload.size(); });
  if (const auto* failure = std::get_if<Failure>(&message)) {
    bytes += std::min(failure->message.size(), bounds::max_error_bytes) + failure->exception.size();
  } else if (const auto* lingering = std::get_if<Lingering>(&message)) {
    bytes += std::min(lingering->message.size(), bounds::max_error_bytes);
  } else if (const auto* call = std::get_if<Call>(&message)) {
    bytes += call->stored.size() * sizeof(ObjectName) + call->resources.size() * fixed_bytes;
  } else if (const auto* load = std::get_if<Load>(&message)) {
    bytes += (1 + load->others_resources.size() + load->actors_resources.size()) * fixed_bytes;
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

os::Buffer encode_frame(std::uint64_t acknowledged, std::span<const Message> messages) {
  std::size_t expected_bytes = 64;
  for (const Message& message : messages) {
    expected_bytes += encoded_bytes(message);
  }
  return build_message<schema::Frame>(expected_bytes, [&](schema::Frame::Builder out) {
    out.setAcknowledged(acknowledged);
    auto list = out.initMessages(static_cast<unsigned>(messages.size()));
    unsigned position = 0;
    for (const Message& message : messages) {
      std::visit([&](const auto& fields) { write(fields, list[position++]); }, message);
    }
  });
}

Frame decode_frame(std::span<const std::byte> bytes) {
  // ZeroMQ gives no useful alignment.
  const os::Buffer aligned =
      reinterpret_cast<std::uintptr_t>(bytes.data()) % sizeof(capnp::word) == 0
          ? os::Buffer::unowned(bytes)
          : os::Buffer::copy_of(bytes);
  return read_message<schema::Frame>(aligned.bytes(), [&](auto root, std::size_t used) {
    if (used != bytes.size()) {
      throw BadMessage("a frame has trailing bytes");
    }
    return FrameReader().read(root);
  });
}

}  // namespace callsign::wire
