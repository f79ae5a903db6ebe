#include "discovery.hpp"

#include "directory/pool_files.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::driver {

struct Discovery::Reader {
  Findings read() {
    Findings found;
    for (const std::string& address : source.addresses) {
      found.places[address];
    }
    std::vector<WorkerRecord> records = source.records;
    if (source.directory) {
      read_pool(PoolFiles(*source.directory), found);
      for (WorkerRecord& record : source.directory->records(&found.problems)) {
        if (std::ranges::count(source.records, record.id, &WorkerRecord::id) == 0) {
          records.push_back(std::move(record));
        }
      }
      read_service(*source.directory, found);
    }
    for (const WorkerRecord& record : records) {
      // Different hosts may share a name and port, so the key includes the other routes too.
      found.places[record.address + join(record.alternatives) + join(record.ssh)].push_back(record);
    }
    return found;
  }

  void read_pool(const PoolFiles& pool, Findings& found) {
    const std::string problem = pool.problem();
    const bool has_autoscaler = pool.has_autoscaler();
    // Tolerate one failed read, so that a file server's glitch doesn't fail waiting calls.
    found.more_can_come =
        (std::exchange(was_kept, has_autoscaler) && problem.empty()) || has_autoscaler;
    found.most_workers = found.more_can_come ? pool.most_workers() : 0;
    if (!problem.empty()) {
      found.problems.push_back(problem);
    }
  }

  void read_service(const ClusterDirectory& directory, Findings& found) {
    try {
      service = service ? service : directory.service();
    } catch (const Error& error) {
      found.problems.emplace_back(error.what());
    }
    if (!service) {
      return;
    }
    if (Clock::now() - looked_up_at >= std::chrono::seconds(1)) {
      addresses = service->all_resolved();
      looked_up_at = Clock::now();
    }
    for (const transport::Address& address : addresses) {
      found.places[address.text()];
    }
    if (addresses.empty()) {
      found.problems.push_back(fmt::format(
          "the name {} has no address: no pod is ready, or this driver is outside their network",
          service->host));
    }
  }

  WorkerSource source;
  bool was_kept = false;
  std::optional<transport::Address> service{};
  std::vector<transport::Address> addresses{};
  Time looked_up_at{};
};

Discovery::Discovery(transport::EventLoop& loop, WorkerSource source, Found found)
    : source_(std::move(source)),
      found_(std::move(found)),
      to_loop_(loop.poster()),
      reader_(std::make_shared<Reader>(Reader{source_})) {
  if (source_.directory) {
    thread_.emplace();
  }
}

std::uint64_t Discovery::look() {
  if (!thread_) {
    ++looks_ended_;
    found_(reader_->read());
    return looks_ended_;
  }
  if (std::exchange(is_looking_, true)) {
    must_look_again_ = true;
    return looks_ended_ + 2;
  }
  look_began_at_ = Clock::now();
  thread_->post([this, reader = reader_, to_loop = to_loop_] {
    Findings findings;
    try {
      findings = reader->read();
    } catch (const std::exception& error) {
      findings = {{}, {error.what()}, reader->was_kept};
    }
    to_loop([this, findings] { end_look(findings); });
  });
  return looks_ended_ + 1;
}

void Discovery::end_look(Findings findings) {
  is_looking_ = false;
  ++looks_ended_;
  if (std::exchange(must_look_again_, false)) {
    look();
  }
  found_(std::move(findings));
}

bool Discovery::is_stalled() const {
  return is_looking_ && Clock::now() - look_began_at_ > std::chrono::seconds(2);
}

void Discovery::with_directory(std::function<void(const ClusterDirectory&)> job) {
  if (thread_ && source_.directory && !is_stalled()) {
    thread_->post([directory = *source_.directory, job = std::move(job)] { job(directory); });
  }
}

void Discovery::refresh(const WorkerRecord& record) {
  with_directory(
      [id = record.id](const ClusterDirectory& directory) { freshen(directory.record_path(id)); });
}

void Discovery::expire(const WorkerRecord& record) {
  with_directory([record](const ClusterDirectory& directory) { directory.expire(record); });
}

void Discovery::want(const std::string& driver, std::uint64_t workers) {
  with_directory([driver, workers](const ClusterDirectory& directory) {
    PoolFiles(directory).want(driver, workers);
  });
}

}  // namespace callsign::driver
