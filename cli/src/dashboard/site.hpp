#pragma once

#include "dashboard/http_server.hpp"

#include <callsign/study.hpp>

#include <mutex>

namespace callsign::cli {

/// The dashboard's routes and access control.
class Site {
 public:
  /// `study` may be empty.
  Site(std::string token, std::filesystem::path study)
      : token_(std::move(token)), study_(std::move(study)) {}

  /// Sets the cluster's latest state, as JSON and as metrics. Any thread may call this.
  void publish(std::string state, std::string metrics);
  /// Only one thread at a time may call this.
  HttpServer::Response respond(const HttpServer::Request& request);

 private:
  bool has_token(const HttpServer::Request& request) const;
  const std::string& study_json();

  std::string token_;
  std::filesystem::path study_;
  std::string study_json_;
  std::chrono::steady_clock::time_point study_fresh_until_{};

  std::mutex mutex_;
  std::string state_;
  std::string metrics_;
};

}  // namespace callsign::cli
