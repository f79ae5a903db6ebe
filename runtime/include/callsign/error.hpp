// Every error that Callsign raises. Header-only, because modules link no library.
#pragma once

#include <cstdint>
#include <exception>
#include <stdexcept>
#include <string>
#include <utility>

namespace callsign {

/// The numbering is part of the wire format.
enum class ErrorKind : std::uint8_t {
  unknown_function,
  signature_mismatch,
  build_mismatch,
  not_data,
  task_failed,
  task_crashed,
  task_timeout,
  cancelled,
  worker_lost,
  object_lost,
  unreachable,
  unauthorized,
  limit_exceeded,
  bad_file,
  structure_mismatch,
  bad_option,
  bad_message
};

namespace detail {

inline constexpr int error_kind_count = 17;

constexpr const char* error_name(ErrorKind kind) {
  constexpr const char* names[error_kind_count] = {
      "UnknownFunction", "SignatureMismatch", "BuildMismatch", "NotData",    "TaskFailed",
      "TaskCrashed",     "TaskTimeout",       "Cancelled",     "WorkerLost", "ObjectLost",
      "Unreachable",     "Unauthorized",      "LimitExceeded", "BadFile",    "StructureMismatch",
      "BadOption",       "BadMessage"};
  return names[static_cast<int>(kind)];
}

}  // namespace detail

class Error : public std::runtime_error {
 public:
  ErrorKind kind() const noexcept { return kind_; }
  const char* name() const noexcept { return detail::error_name(kind_); }

 protected:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

 private:
  ErrorKind kind_;
};

namespace detail {

template <ErrorKind Kind>
class ErrorOf : public Error {
 public:
  explicit ErrorOf(const std::string& message) : Error(Kind, message) {}
};

}  // namespace detail

using UnknownFunction = detail::ErrorOf<ErrorKind::unknown_function>;
using SignatureMismatch = detail::ErrorOf<ErrorKind::signature_mismatch>;
using BuildMismatch = detail::ErrorOf<ErrorKind::build_mismatch>;
using NotData = detail::ErrorOf<ErrorKind::not_data>;
using TaskFailed = detail::ErrorOf<ErrorKind::task_failed>;    ///< The function threw.
using TaskCrashed = detail::ErrorOf<ErrorKind::task_crashed>;  ///< Its process died.
using TaskTimeout = detail::ErrorOf<ErrorKind::task_timeout>;
using Cancelled = detail::ErrorOf<ErrorKind::cancelled>;
using WorkerLost = detail::ErrorOf<ErrorKind::worker_lost>;
using ObjectLost = detail::ErrorOf<ErrorKind::object_lost>;
using Unreachable = detail::ErrorOf<ErrorKind::unreachable>;
using Unauthorized = detail::ErrorOf<ErrorKind::unauthorized>;
using LimitExceeded = detail::ErrorOf<ErrorKind::limit_exceeded>;
/// A module, data, sweep or key file is unusable.
using BadFile = detail::ErrorOf<ErrorKind::bad_file>;
using StructureMismatch = detail::ErrorOf<ErrorKind::structure_mismatch>;
using BadOption = detail::ErrorOf<ErrorKind::bad_option>;
using BadMessage = detail::ErrorOf<ErrorKind::bad_message>;  ///< A peer broke the protocol.

namespace detail {

/// Throws the error class that `kind` stands for.
template <int Candidate = 0>
[[noreturn]] void raise(ErrorKind kind, const std::string& message) {
  if constexpr (Candidate + 1 < error_kind_count) {
    if (static_cast<int>(kind) != Candidate) {
      raise<Candidate + 1>(kind, message);
    }
  }
  throw ErrorOf<static_cast<ErrorKind>(Candidate)>(message);
}

}  // namespace detail
}  // namespace callsign
