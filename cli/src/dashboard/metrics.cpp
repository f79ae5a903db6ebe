#include "dashboard/metrics.hpp"

#include <fmt/core.h>

namespace callsign::cli {
namespace {

std::string label(const char* name, const std::string& value) {
  std::string escaped;
  for (const char letter : value) {
    escaped += letter == '\\' || letter == '"' || letter == '\n' ? "\\" : "";
    escaped += letter == '\n' ? 'n' : letter;
  }
  return fmt::format("{}=\"{}\"", name, escaped);
}

/// Groups samples by metric family, since Prometheus needs each family's lines together.
class Families {
 public:
  void gauge(const char* name, const char* help, const std::string& labels, double value) {
    sample(family(name, "gauge", help), name, labels, value);
  }

  void counter(const char* name, const char* help, const std::string& labels, std::uint64_t count) {
    sample(family(name, "counter", help), name, labels, static_cast<double>(count));
  }

  /// Emits only every second bucket, since each function on each worker has its own histograms.
  void histogram(const std::string& name, const char* help, const std::string& labels,
                 const Histogram& times) {
    std::string& text = family(name, "histogram", help);
    double count = 0;
    for (std::size_t at = 0; at < times.buckets.size(); ++at) {
      count += static_cast<double>(times.buckets[at]);
      const bool is_last = at + 1 == times.buckets.size();
      if (at % 2 == 0 || is_last) {
        const std::string limit =
            is_last ? "+Inf" : fmt::format("{}", Histogram::upper_seconds(at));
        sample(text, name + "_bucket", labels + "," + label("le", limit), count);
      }
    }
    sample(text, name + "_sum", labels, times.seconds);
    sample(text, name + "_count", labels, count);
  }

  std::string text() const {
    std::string all;
    for (const auto& [name, text] : families_) {
      all += text;
    }
    return all;
  }

 private:
  std::string& family(const std::string& name, const char* type, const char* help) {
    std::string& text = families_[name];
    if (text.empty()) {
      text = fmt::format("# HELP callsign_{0} {1}\n# TYPE callsign_{0} {2}\n", name, help, type);
    }
    return text;
  }

  static void sample(std::string& text, const std::string& name, const std::string& labels,
                     double value) {
    text +=
        fmt::format("callsign_{}{} {}\n", name, labels.empty() ? "" : "{" + labels + "}", value);
  }

  std::map<std::string, std::string> families_;
};

void add_worker(Families& out, const Value& worker, const std::string& labels) {
  constexpr std::array<std::array<const char*, 3>, 9> gauges{{
      {"cpus", "worker_cpus", "CPUs that the worker offers."},
      {"busy_cpus", "worker_busy_cpus", "CPUs that tasks and actors hold."},
      {"drivers", "worker_drivers", "Drivers that are connected."},
      {"queued", "worker_queued_tasks", "Tasks that wait at the worker."},
      {"objects", "store_objects", "Objects in the worker's store."},
      {"stored_bytes", "store_memory_bytes", "Size of the objects in memory."},
      {"store_limit_bytes", "store_memory_limit_bytes", "Past this, objects go to disk."},
      {"spilled_bytes", "store_disk_bytes", "Size of the objects on disk."},
      {"cache_bytes", "cache_bytes", "Size of the compile cache, which workers may share."},
  }};
  for (const auto& [key, name, help] : gauges) {
    if (!worker.at(key).is_none()) {
      out.gauge(name, help, labels, worker.at(key).as<double>());
    }
  }
  auto used = worker.at("used_resources").as<std::map<std::string, double>>();
  for (const auto& [kind, amount] : worker.at("resources").as<std::map<std::string, double>>()) {
    const std::string of_kind = labels + "," + label("resource", kind);
    out.gauge("worker_resource", "GPUs, bytes of memory, or a custom resource.", of_kind, amount);
    out.gauge("worker_resource_used", "How much of it tasks and actors hold.", of_kind, used[kind]);
  }
}

void add_tally(Families& out, const Tally& tally, const std::string& labels) {
  const char* ended = "Attempts that have ended, but for cancelled ones.";
  out.counter("tasks_total", ended, labels + R"(,outcome="succeeded")", tally.succeeded);
  out.counter("tasks_total", ended, labels + R"(,outcome="failed")", tally.failed);
  if (tally.compiled + tally.loaded > 0) {
    const char* kernels = "Variants that were compiled, or loaded from the cache.";
    out.counter("kernels_total", kernels, labels + R"(,from="compiler")", tally.compiled);
    out.counter("kernels_total", kernels, labels + R"(,from="cache")", tally.loaded);
  }
  out.histogram("task_run_seconds", "Time in the executor.", labels, tally.run);
  out.histogram("task_latency_seconds", "Time from arrival at the worker to the answer.", labels,
                tally.latency);
}

}  // namespace

std::string as_metrics(const Survey& survey) {
  Families out;
  std::map<std::string, double> states{{"serving", 0}, {"draining", 0}, {"unreachable", 0}};
  for (const Value& worker : survey.workers) {
    ++states[worker.at("state").as<std::string>()];
    const auto id = worker.at("id").as<std::string>();
    if (answers(worker)) {
      const std::string labels =
          label("worker", id) + "," + label("host", worker.at("host").as<std::string>());
      add_worker(out, worker, labels);
      for (const auto& [function, tally] : survey.tallies.at(id)) {
        add_tally(out, tally, labels + "," + label("function", function));
      }
    }
  }
  for (const auto& [state, count] : states) {
    out.gauge("workers", "Workers that the cluster lists.", label("state", state), count);
  }
  out.gauge("waiting_tasks", "Tasks that wait, at workers or in drivers.", "",
            static_cast<double>(survey.waiting_tasks()));
  out.gauge("running_tasks", "Tasks that run, and actors.", "",
            static_cast<double>(survey.running.size()));
  return out.text();
}

}  // namespace callsign::cli
