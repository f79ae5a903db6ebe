#include "api/descriptions.hpp"

namespace callsign::driver {

Dict as_dict(const WorkerInfo& worker) {
  return {{"address", worker.address},
          {"problem", worker.problem},
          {"id", worker.id},
          {"host", worker.host},
          {"pid", worker.pid},
          {"cpus", worker.cpus},
          {"busy_cpus", worker.busy_cpus},
          {"queued", worker.queued},
          {"drivers", worker.drivers},
          {"finished", worker.finished},
          {"resources", to_value(worker.resources)},
          {"is_local", worker.is_local},
          {"bytes_sent", worker.bytes_sent},
          {"bytes_received", worker.bytes_received},
          {"objects", worker.objects},
          {"stored_bytes", worker.stored_bytes},
          {"spilled_bytes", worker.spilled_bytes},
          {"bytes_from_peers", worker.bytes_from_peers}};
}

Dict as_dict(const FunctionInfo& function) {
  return {{"name", function.name},
          {"signature", function.signature},
          {"signature_fingerprint", function.signature_fingerprint},
          {"build", function.build},
          {"module", function.module},
          {"is_kernel", function.is_kernel},
          {"workers", to_value(function.workers)}};
}

}  // namespace callsign::driver
