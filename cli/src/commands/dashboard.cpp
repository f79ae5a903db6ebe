#include "client/job_client.hpp"
#include "commands/commands.hpp"
#include "dashboard/cluster_view.hpp"
#include "dashboard/metrics.hpp"
#include "dashboard/site.hpp"
#include "os/file.hpp"
#include "os/host.hpp"
#include "terminal/table.hpp"
#include "text/digest.hpp"
#include "text/encoding.hpp"
#include "text/json.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

#include <thread>

namespace callsign::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::uint16_t usual_port = 8642;

std::string new_token() { return to_hex(random_bytes(16)); }

std::string token_from(const fs::path& path) {
  try {
    if (!fs::exists(path)) {
      os::create_file_once(path, new_token() + "\n");
    }
  } catch (const std::system_error& error) {
    throw BadFile(error.what());
  }
  std::string token(trim(read_text_file(path, kibibyte)));
  if ((fs::status(path).permissions() & (fs::perms::group_write | fs::perms::others_all)) !=
      fs::perms::none) {
    throw BadFile(
        fmt::format("other users have access to {}; close it with chmod 600", path.string()));
  }
  const auto fits_address = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_';
  };
  if (token.size() < 16 || !std::ranges::all_of(token, fits_address)) {
    throw BadFile(fmt::format(
        "{} must hold 16 or more letters, digits, - or _; delete it to have a token made",
        path.string()));
  }
  return token;
}

class DashboardCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe(
        "Serve a live, read-only page of a cluster, and Prometheus metrics, on 127.0.0.1.",
        "callsign dashboard --cluster lab --study runs/lr");
    target_.declare_running(flags);
    flags.text("--study", "DIR", study_, "Also plot this study, as its sweep runs");
    flags.number("--port", port_, 0, "0 for any (default: 8642, or any if that is taken)");
    flags.text("--token-file", "FILE", token_file_,
               "Keep the token there, as Prometheus needs; it is made if it is missing");
  }

  int run() override {
    if (port_ > UINT16_MAX) {
      throw BadOption(fmt::format("--port must be at most 65535, not {}", port_));
    }
    // A study may be watched with no cluster, as when its sweep has private workers.
    if (study_.empty()) {
      observer_ = observe(target_);
    }
    const std::string token = token_file_.empty() ? new_token() : token_from(token_file_);
    Site site(token, study_);
    ClusterView view(target_.name());
    refresh(site, view);
    const std::unique_ptr<HttpServer> server = listen(site);
    print_line(fmt::format("http://127.0.0.1:{}/?token={}", server->port(), token));
    say(fmt::format("From another machine, first: ssh -L {0}:127.0.0.1:{0} {1}\nCtrl-C stops it.",
                    server->port(), os::host_name()));
    while (true) {
      std::this_thread::sleep_for(std::chrono::seconds(1));
      refresh(site, view);
    }
  }

 private:
  std::unique_ptr<HttpServer> listen(Site& site) const {
    const auto at = [&](int port) {
      return std::make_unique<HttpServer>(
          static_cast<std::uint16_t>(port),
          [&site](const HttpServer::Request& request) { return site.respond(request); });
    };
    if (port_ >= 0) {
      return at(port_);
    }
    try {
      return at(usual_port);
    } catch (const BadOption&) {
      return at(0);
    }
  }

  void refresh(Site& site, ClusterView& view) {
    Survey survey;
    std::vector<FunctionInfo> functions;
    std::vector<Dict> jobs;
    std::string problem;
    try {
      if (!observer_) {
        observer_ = observe(target_);
      }
      survey = Survey::take(*observer_);
      functions = observer_->functions();
      if (!jobs_) {
        const ConnectOptions options = target_.connect_options();
        auto [key, source] = driver::locate_cluster(target_.name(), options);
        jobs_.emplace(std::move(key), std::move(source), options.driver);
      }
      jobs = jobs_->list();
      observer_->require_worker_or_pool();
    } catch (const Error& error) {
      problem = error.what();
    }
    site.publish(to_json(view.update(survey, functions, jobs, problem)), as_metrics(survey));
  }

  Target target_;
  std::string study_;
  int port_ = -1;
  std::string token_file_;
  std::unique_ptr<driver::Observer> observer_;
  std::optional<driver::JobClient> jobs_;
};

}  // namespace

std::unique_ptr<Command> dashboard_command() { return std::make_unique<DashboardCommand>(); }

}  // namespace callsign::cli
