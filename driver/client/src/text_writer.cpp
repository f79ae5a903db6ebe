#include "text_writer.hpp"

#include "os/descriptor.hpp"
#include "os/signals.hpp"

#include <system_error>

namespace callsign::driver {

void TextWriter::write(std::string text) {
  unwritten_bytes_ += text.size();
  thread_->post([this, text = std::move(text)] {
    // A closed pipe must not end the user's program.
    os::block_signals_on_this_thread();
    try {
      os::write_all(descriptor_, has_failed_ ? std::string_view() : text);
    } catch (const std::system_error& error) {
      if (failed_) {
        has_failed_ = true;
        failed_(error.code().message());
      }
    }
    unwritten_bytes_ -= text.size();
  });
}

}  // namespace callsign::driver
