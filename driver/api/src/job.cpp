#include <callsign/job.hpp>

#include "client/job_handle.hpp"

#include <callsign/convert.hpp>

#include <fmt/core.h>

namespace callsign {

using driver::JobHandle;

const std::string& Job::name() const { return handle_->name(); }

JobStatus Job::status() const {
  const Dict fields = handle_->status();
  const auto text = [&](const char* key) { return fields.at(key).as<std::string>(); };
  const auto time = [&](const char* key) {
    return std::chrono::system_clock::time_point(
        std::chrono::round<std::chrono::microseconds>(Seconds(fields.at(key).as<double>())));
  };
  const std::map<std::string, JobState> states{{"waiting", JobState::waiting},
                                               {"running", JobState::running},
                                               {"done", JobState::done},
                                               {"failed", JobState::failed},
                                               {"cancelled", JobState::cancelled}};
  return {states.at(text("state")),
          text("function"),
          fields.at("attempts").as<int>(),
          text("host"),
          time("submitted_at"),
          JobHandle::has_ended(fields) ? std::optional(time("ended_at")) : std::nullopt,
          text("error"),
          text("kept_in"),
          text("kept_on"),
          text("study")};
}

bool Job::done() const { return JobHandle::has_ended(handle_->status()); }

bool Job::wait(std::optional<Seconds> limit) const {
  return handle_->await(JobHandle::has_ended, limit).has_value();
}

Value Job::result() const {
  const Dict status = handle_->await(JobHandle::has_ended).value();
  if (const Value* kind = status.find("error_kind")) {
    detail::raise(static_cast<ErrorKind>(kind->as<std::uint8_t>()),
                  status.at("error").as<std::string>());
  }
  return handle_->outcome();
}

bool Job::cancel() const {
  return handle_->cancel(fmt::format("the job {} was cancelled", name()));
}

std::string Job::logs() const {
  std::string text;
  std::uint64_t position = 0;
  // A job may print as fast as this reads, so stop at the first piece that isn't full.
  for (std::size_t added = mebibyte; added == mebibyte;) {
    const std::string piece = handle_->read_log(position, false);
    text += piece;
    added = piece.size();
  }
  return text;
}

void Job::follow(const std::function<void(std::string_view)>& show) const {
  std::uint64_t position = 0;
  for (std::string piece; !(piece = handle_->read_log(position, true)).empty();) {
    show(piece);
  }
}

void Job::remove() const { handle_->remove(); }

}  // namespace callsign
