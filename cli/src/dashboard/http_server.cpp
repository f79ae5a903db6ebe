#include "dashboard/http_server.hpp"

#include <callsign/error.hpp>

// Boost 1.74's Asio uses std::exchange without including this.
#include <utility>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>

#include <list>
#include <thread>

namespace callsign::cli {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using Failure = boost::system::error_code;

constexpr std::size_t max_connections = 64;
constexpr std::chrono::seconds connection_life{30};
/// Browsers send every cookie of every server on localhost.
constexpr std::uint32_t max_header_bytes = 64 * 1024;

/// One request and its response.
class Exchange : public std::enable_shared_from_this<Exchange> {
 public:
  Exchange(tcp::socket socket, const HttpServer::Handler& handler)
      : socket_(std::move(socket)),
        deadline_(socket_.get_executor(), connection_life),
        handler_(handler) {
    parser_.header_limit(max_header_bytes);
  }

  void start() {
    deadline_.async_wait([weak = weak_from_this()](Failure /*cancelled*/) {
      if (const auto self = weak.lock()) {
        self->close();
      }
    });
    http::async_read_header(socket_, buffer_, parser_,
                            [self = shared_from_this()](Failure failure, std::size_t /*bytes*/) {
                              self->respond(failure);
                            });
  }

  void close() {
    Failure ignored;
    socket_.close(ignored);
  }

 private:
  HttpServer::Response answer() const {
    const auto& request = parser_.get();
    const auto only = [&](http::field name) {
      return request.count(name) == 1 ? std::string(request[name]) : std::string();
    };
    try {
      return handler_({std::string(request.method_string()), std::string(request.target()),
                       only(http::field::host), only(http::field::authorization)});
    } catch (const std::exception& error) {
      return {500, error.what() + std::string("\n")};
    }
  }

  void respond(Failure failure) {
    HttpServer::Response given =
        failure ? HttpServer::Response{400, failure.message() + "\n"} : answer();
    response_.result(given.status);
    response_.keep_alive(false);
    response_.set(http::field::content_type, "text/plain; charset=utf-8");
    response_.set("X-Content-Type-Options", "nosniff");
    for (const auto& [name, value] : given.headers) {
      response_.set(name, value);
    }
    response_.content_length(given.body.size());
    if (parser_.get().method() != http::verb::head) {
      response_.body() = std::move(given.body);
    }
    http::async_write(socket_, response_,
                      [self = shared_from_this()](Failure ignored, std::size_t /*bytes*/) {
                        self->socket_.shutdown(tcp::socket::shutdown_send, ignored);
                        self->discard_rest();
                      });
  }

  /// Closing with a request's body unread would reset the connection, and lose the response.
  void discard_rest() {
    buffer_.clear();
    socket_.async_read_some(buffer_.prepare(4096),
                            [self = shared_from_this()](Failure failure, std::size_t /*bytes*/) {
                              if (!failure) {
                                self->discard_rest();
                              }
                            });
  }

  tcp::socket socket_;
  asio::steady_timer deadline_;
  const HttpServer::Handler& handler_;
  boost::beast::flat_buffer buffer_;
  http::request_parser<http::empty_body> parser_;
  http::response<http::string_body> response_;
};

}  // namespace

class HttpServer::Listener {
 public:
  Listener(std::uint16_t port, Handler handler)
      : handler_(std::move(handler)),
        acceptor_(context_, {asio::ip::address_v4::loopback(), port}),
        port_(acceptor_.local_endpoint().port()) {
    accept();
    thread_ = std::thread([this] { context_.run(); });
  }
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

  ~Listener() {
    context_.stop();
    thread_.join();
  }

  std::uint16_t port() const { return port_; }

 private:
  void accept() {
    acceptor_.async_accept([this](Failure failure, tcp::socket socket) {
      if (failure) {
        // Without a pause, this would spin while the process is out of descriptors.
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
      } else {
        serve(std::make_shared<Exchange>(std::move(socket), handler_));
      }
      accept();
    });
  }

  /// At the limit, closes the oldest connection, so that idle ones can't keep others out.
  void serve(const std::shared_ptr<Exchange>& exchange) {
    open_.remove_if([](const auto& each) { return each.expired(); });
    if (open_.size() >= max_connections) {
      open_.front().lock()->close();
      open_.pop_front();
    }
    open_.emplace_back(exchange);
    exchange->start();
  }

  Handler handler_;
  asio::io_context context_{1};
  tcp::acceptor acceptor_;
  std::uint16_t port_;
  std::list<std::weak_ptr<Exchange>> open_;
  std::thread thread_;
};

HttpServer::HttpServer(std::uint16_t port, Handler handler) {
  try {
    listener_ = std::make_unique<Listener>(port, std::move(handler));
  } catch (const boost::system::system_error& error) {
    throw BadOption("cannot listen on 127.0.0.1:" + std::to_string(port) + ": " +
                    error.code().message());
  }
}

HttpServer::~HttpServer() = default;

std::uint16_t HttpServer::port() const { return listener_->port(); }

}  // namespace callsign::cli
