#include "store/spiller.hpp"

#include "os/host.hpp"
#include "os/signals.hpp"

#include <callsign/error.hpp>

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

namespace callsign::worker {
namespace {

os::Descriptor make_unnamed_file(const std::filesystem::path& directory) {
  os::Descriptor file(::open(directory.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!file) {
    // Not every file system has O_TMPFILE.
    std::string name = directory / "callsign-spill-XXXXXX";
    file = os::Descriptor(os::checked(::mkostemp(name.data(), O_CLOEXEC), "make a file"));
    ::unlink(name.c_str());
  }
  return file;
}

wire::Payload write_file(const std::filesystem::path& directory, const wire::Payload& payload,
                         const std::stop_token& stop) {
  os::Descriptor file = make_unnamed_file(directory);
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
    return os::environment("TMPDIR").value_or("/var/tmp");
  }
  try {
    make_unnamed_file(given);
  } catch (const std::system_error& error) {
    throw BadOption(fmt::format("cannot spill to {}: {}", given, error.code().message()));
  }
  return given;
}

void Spiller::spill(const wire::Payload& payload) {
  thread_ = std::jthread([this, payload](const std::stop_token& stop) {
    os::block_signals_on_this_thread();
    wire::Payload on_disk;
    std::string problem;
    try {
      on_disk = write_file(directory_, payload, stop);
    } catch (const std::system_error& error) {
      problem =
          fmt::format("spilling to {} failed: {}", directory_.string(), error.code().message());
    }
    loop_.post([this, on_disk, problem] { done_(on_disk, problem); });
  });
}

}  // namespace callsign::worker
