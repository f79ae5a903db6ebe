#pragma once

#include "support/processes.hpp"
#include "text/json.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cstdio>
#include <mutex>

namespace callsign {

/// How doctest shows a value.
inline doctest::String toString(const Value& value) {
  return (value.describe() + " " + to_json(value).substr(0, 400)).c_str();
}

namespace test {

/// Equal to any text that holds all of its parts: `CHECK(text == has("a", "b"))`.
struct Parts {
  Words parts;

  friend bool operator==(const std::string& text, const Parts& wanted) {
    return std::all_of(wanted.parts.begin(), wanted.parts.end(), [&](const std::string& part) {
      return text.find(part) != std::string::npos;
    });
  }

  friend doctest::String toString(const Parts& wanted) {
    return ("text with " + to_json(to_value(wanted.parts))).c_str();
  }
};

template <class... Texts>
Parts has(const Texts&... texts) {
  return {{texts...}};
}

/// Returns `condition`. If it holds, the test must return at once: this has reported it as skipped.
inline bool skipped_if(bool condition, const char* reason) {
  if (condition) {
    std::printf("SKIPPED \"%s\": %s\n", doctest::getContextOptions()->currentTest->m_name, reason);
  }
  return condition;
}

/// "Name: message" of the Error that `action` throws.
inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return std::string(error.name()) + ": " + error.what();
  }
  return "no error";
}

template <class T>
std::string error_of(const Future<T>& future) {
  return future.wait_for(patience) ? error_of([&] { future.get(); }) : "it never settled";
}

inline Value json(std::string_view text) {
  return parse_json(text).value_or("not JSON: " + std::string(text));
}

/// Takes Latin-1, and adds no byte order mark.
inline std::string utf16(const std::string& text, bool big_endian) {
  std::string wide;
  for (const char letter : text) {
    wide += big_endian ? std::string{'\0', letter} : std::string{letter, '\0'};
  }
  return wide;
}

/// Collects what a driver tells its user.
class Notices {
 public:
  DriverOptions options(DriverOptions base = {}) const {
    base.notice = [shared = shared_](const std::string& line) {
      const std::lock_guard lock(shared->mutex);
      shared->text += line + "\n";
    };
    return base;
  }

  bool eventually_say(const Parts& parts) const {
    return eventually([&] {
      const std::lock_guard lock(shared_->mutex);
      return shared_->text == parts;
    });
  }

 private:
  struct Shared {
    std::mutex mutex;
    std::string text;
  };
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

/// A cluster's directory, and drivers whose notices the test can read.
struct Lab {
  Cluster connect(const DriverOptions& options = {}) const {
    return Cluster::connect(path, {.driver = notices.options(options)});
  }

  Folder folder;
  std::string path = folder / "lab";
  Notices notices;
};

inline bool exits_cleanly(Worker& worker) {
  const std::optional<os::ExitStatus> status = worker.process().wait_until(Clock::now() + patience);
  return status && status->succeeded();
}

/// The sum over a cluster's workers of one of their figures.
inline std::uint64_t sum_of(const Cluster& cluster, std::uint64_t WorkerInfo::*figure) {
  std::uint64_t sum = 0;
  for (const WorkerInfo& worker : cluster.workers()) {
    sum += worker.*figure;
  }
  return sum;
}

}  // namespace test
}  // namespace callsign
