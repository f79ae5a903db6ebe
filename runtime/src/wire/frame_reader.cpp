#include "wire/frame_codec.hpp"

#include "text/utf8.hpp"
#include "text/wording.hpp"
#include "wire/capnp_resources.hpp"

#include <protocol.capnp.h>

#include <algorithm>

namespace callsign::wire {
namespace {

constexpr std::size_t max_messages = 4096;
/// Far longer than any task, and short enough that sums of a few don't overflow.
constexpr std::uint64_t max_nanos = std::uint64_t{1} << 58U;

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
  return {read_nanos(in.getRunNanos()), read_nanos(in.getKernelNanos()),
          known_enum<KernelOrigin>(in.getKernel(), origin_count, "kernel origin")};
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
  return {in.getOthersCpus(),      in.getBusyCpus(),
          in.getQueued(),          in.getDrivers(),
          in.getFinished(),        read_resources(in.getOthersResources()),
          in.getObjects(),         in.getStoredBytes(),
          in.getSpilledBytes(),    in.getBytesFromPeers(),
          in.getActorsCpus(),      read_resources(in.getActorsResources()),
          in.getActorsCpuShare(),  in.getStalledCpus(),
          in.getStalledCpuShare(), read_resources(in.getStalledResources())};
}

/// For hosts and ids of GPUs, which go into a process's environment.
std::string read_plain_text(capnp::Text::Reader in) {
  std::string text = text_of(in);
  const auto is_plain = [](char letter) { return letter > ' ' && letter <= '~'; };
  if (text.size() > bounds::max_inline_bytes || !std::ranges::all_of(text, is_plain)) {
    throw BadMessage("a gang's host or GPU has a name that none can have");
  }
  return text;
}

Rank read_rank(schema::Rank::Reader in) {
  return {{in.getGangNanos(), in.getGangDriver(), TaskId{in.getGangTask()}},
          in.getRank(),
          in.getRanks(),
          in.getLocalRank(),
          in.getLocalRanks(),
          in.getHostRank(),
          read_plain_text(in.getMasterHost()),
          in.getMasterPort(),
          read_plain_text(in.getOwnHost()),
          read_plain_text(in.getHostGpus())};
}

template <auto Last, class Given>
auto read_up_to(Given given, const char* what) {
  return known_enum<decltype(Last)>(given, static_cast<int>(Last) + 1, what);
}

ObjectName read_name(schema::ObjectName::Reader in) { return {in.getHigh(), in.getLow()}; }

class FrameReader {
 public:
  Frame read(schema::Frame::Reader in) {
    frame_.acknowledged = in.getAcknowledged();
    frame_.is_bulk = in.getIsBulk();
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
      case schema::Message::RUN_PROGRESS: {
        const auto fields = in.getRunProgress();
        return RunProgress{read_attempt(fields), fields.getDone(), fields.getKept(),
                           read_payload(fields.getValue()), read_nanos(fields.getRunNanos())};
      }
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
                       read_text(fields.getProblem(), max_short_text_bytes),
                       fields.getIsArriving()};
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
        return read_about_children_and_gangs(in);
    }
  }

  Message read_about_children_and_gangs(schema::Message::Reader in) {
    switch (in.which()) {
      case schema::Message::REQUEST: {
        const auto fields = in.getRequest();
        return Request{read_up_to<Request::Kind::waiting>(fields.getKind(), "request"),
                       fields.getNumber(),
                       read_payload(fields.getDetails()),
                       read_payload(fields.getValue()),
                       read_attempt(fields),
                       TaskId{fields.getCaller()}};
      }
      case schema::Message::REPLY: {
        const auto fields = in.getReply();
        return Reply{read_up_to<Reply::Kind::answer>(fields.getKind(), "reply"),
                     fields.getNumber(),
                     read_payload(fields.getDetails()),
                     read_payload(fields.getValue()),
                     read_name(fields.getObject()),
                     read_attempt(fields)};
      }
      case schema::Message::STALLED:
        return Stalled{read_attempt(in.getStalled()), in.getStalled().getIsStalled()};
      case schema::Message::RESERVED: {
        const auto fields = in.getReserved();
        return Reserved{read_attempt(fields), fields.getPort(), read_plain_text(fields.getGpus())};
      }
      case schema::Message::GANG_STEP: {
        const auto fields = in.getGangStep();
        return GangStep{read_attempt(fields),
                        read_up_to<GangStep::Step::abort>(fields.getStep(), "step of a gang")};
      }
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
                        fields.isLogFrom() ? std::optional(fields.getLogFrom()) : std::nullopt,
                        fields.isJob() ? read_payload(fields.getJob()) : Payload()};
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
             read_text(in.getEdited(), max_short_text_bytes)},
            {read_text(in.getBulkToken(), max_name_bytes), in.getBulkPort(), in.getMainPort()}};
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
    call.cpu_share = in.getCpuShare();
    call.fresh_process = in.getFreshProcess();
    call.cache_step = read_up_to<CacheStep::run>(in.getCacheStep(), "cache step");
    call.parent = TaskId{in.getParent()};
    call.depth = in.getDepth();
    call.rows = in.getRows();
    call.rows_done = in.getRowsDone();
    if (in.hasRank()) {
      call.rank = std::make_shared<Rank>(read_rank(in.getRank()));
    }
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
    result.run.witness = in.getWitness();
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
