#include "store/spiller.hpp"

#include "os/file.hpp"
#include "os/signals.hpp"

#include <callsign/error.hpp>

#include <fmt/core.h>

namespace callsign::worker {
namespace {

wire::Payload write_file(const std::filesystem::path& directory, const wire::Payload& payload,
                         const std::stop_token& stop) {
  os::Descriptor file = os::make_unnamed_file(directory);
  const std::string_view bytes = os::as_text(payload.piece(0).bytes());
  constexpr std::size_t step = 16 * mebibyte;
  for (std::size_t at = 0; at < bytes.size() && !stop.stop_requested(); at += step) {
    os::write_all(file.get(), bytes.substr(at, step));
  }
  return wire::Payload::of_segment(std::move(file));
}

}  // namespace

std::filesystem::path Spiller::choose_directory(const std::string& given) {
  if (given.empty()) {
    return os::scratch_directory();
  }
  try {
    os::make_unnamed_file(given);
  } catch (const std::system_error& error) {
    throw BadOption(fmt::format("cannot spill to {}: {}", given, error.code().message()));
  }
  return given;
}

void Spiller::spill(const wire::Payload& payload) try {
  thread_ = std::jthread([this, payload](const std::stop_token& stop) {
    os::block_signals_on_this_thread();
    wire::Payload on_disk;
    std::string problem;
    try {
      on_disk = payload.segment() >= 0 ? write_file(directory_, payload, stop)
                                       : pack_.add(payload.piece(0).bytes());
    } catch (const std::system_error& error) {
      problem =
          fmt::format("spilling to {} failed: {}", directory_.string(), error.code().message());
    }
    loop_.post([this, on_disk, problem] { done_(on_disk, problem); });
  });
} catch (const std::system_error& error) {
  loop_.post([this, why = error.code().message()] {
    done_({}, "cannot start a thread to spill with: " + why);
  });
}

}  // namespace callsign::worker
