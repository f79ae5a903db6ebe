#include "dashboard/site.hpp"

#include "bounds.hpp"
#include "page_files.hpp"
#include "report/report.hpp"
#include "text/digest.hpp"
#include "text/json.hpp"
#include "text/utf8.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace callsign::cli {
namespace {

using Response = HttpServer::Response;

/// Guards against DNS rebinding: any other name may be a stranger's site that resolves to this
/// host. Any port is accepted, since a tunnel may change it.
bool names_loopback(std::string host) {
  std::transform(host.begin(), host.end(), host.begin(),
                 [](unsigned char letter) { return std::tolower(letter); });
  const std::size_t colon = host.find_last_not_of("0123456789");
  if (colon != std::string::npos && host[colon] == ':') {
    host.resize(colon);
  }
  return host == "127.0.0.1" || host == "localhost" || host == "[::1]";
}

std::string token_in(std::string target) {
  std::ranges::replace(target, '?', '&');
  const std::string_view key = "&token=";
  const std::size_t at = target.find(key);
  const std::string rest = at != std::string::npos ? target.substr(at + key.size()) : "";
  return rest.substr(0, rest.find('&'));
}

Response content(const char* type, std::string body) {
  return {200, std::move(body), {{"Content-Type", type}, {"Cache-Control", "no-store"}}};
}

/// The page holds no user text: its script fetches that and puts it in text nodes.
Response page() {
  const std::string nonce = to_hex(random_bytes(16));
  Response response =
      content("text/html; charset=utf-8",
              fmt::format(R"html(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Callsign</title>
<link rel="icon" href="data:,">
<style nonce="{0}">{1}{2}</style>
<main id="cluster"></main>
<main id="study"></main>
<script nonce="{0}">{3}{4}{5}</script>
</html>
)html",
                          nonce, page_css, dashboard_css, drawing_js, study_js, dashboard_js));
  response.headers["Content-Security-Policy"] = fmt::format(
      "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; connect-src 'self'; "
      "img-src data:; frame-ancestors 'none'",
      nonce);
  response.headers["Referrer-Policy"] = "no-referrer";
  return response;
}

}  // namespace

void Site::publish(std::string state, std::string metrics) {
  const std::lock_guard lock(mutex_);
  state_ = std::move(state);
  metrics_ = std::move(metrics);
}

/// The token is never a cookie, which a browser would send to every other server on localhost.
bool Site::has_token(const HttpServer::Request& request) const {
  const std::string_view scheme = "Bearer ";
  const std::string given = request.authorization.starts_with(scheme)
                                ? request.authorization.substr(scheme.size())
                                : token_in(request.target);
  // Compare digests, so that timing reveals nothing about the token.
  return digest({given}) == digest({token_});
}

Response Site::respond(const HttpServer::Request& request) {
  if (!names_loopback(request.host)) {
    return {403, "The dashboard answers only as 127.0.0.1, localhost or [::1].\n"};
  }
  if (!has_token(request)) {
    return {401,
            "Open the whole address that `callsign dashboard` printed, with its token.\n",
            {{"WWW-Authenticate", "Bearer"}}};
  }
  if (request.method != "GET" && request.method != "HEAD") {
    return {405, "The dashboard is read-only.\n", {{"Allow", "GET, HEAD"}}};
  }
  const std::string path = request.target.substr(0, request.target.find('?'));
  if (path == "/") {
    return page();
  }
  if (path == "/study.json") {
    return content("application/json", study_json());
  }
  const std::lock_guard lock(mutex_);
  if (path == "/cluster.json") {
    return content("application/json", state_);
  }
  if (path == "/metrics") {
    return content("text/plain; version=0.0.4; charset=utf-8", metrics_);
  }
  return {404, "There is no such page.\n"};
}

const std::string& Site::study_json() {
  const Time start = Clock::now();
  if (start >= study_fresh_until_) {
    try {
      study_json_ = to_json(study_.empty() ? Value() : plots_of(study_));
    } catch (const BadFile& error) {
      study_json_ = to_json(Dict{{"problem", mend_utf8(error.what())}});
    }
    // Cache for ten times as long as the read took, so that a large study is read less often.
    study_fresh_until_ = Clock::now() + 10 * (Clock::now() - start);
  }
  return study_json_;
}

}  // namespace callsign::cli
