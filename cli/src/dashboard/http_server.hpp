#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

namespace callsign::cli {

/// A small HTTP server on 127.0.0.1, with one thread of its own. Boost.Beast is slow to compile, so
/// only http_server.cpp includes it.
class HttpServer {
 public:
  struct Request {
    std::string method;
    std::string target;
    std::string host;
    std::string authorization;
  };

  struct Response {
    unsigned status;
    std::string body;
    std::map<std::string, std::string> headers{};
  };

  using Handler = std::function<Response(const Request&)>;

  /// Port 0 picks any free port. Throws BadOption if it can't listen.
  HttpServer(std::uint16_t port, Handler handler);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  std::uint16_t port() const;

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace callsign::cli
