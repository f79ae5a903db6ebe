#include "directory/launch_report.hpp"

#include "bounds.hpp"
#include "text/json.hpp"
#include "text/wording.hpp"

namespace callsign {

std::string report_started(const WorkerRecord& record) { return to_json(record.to_value()); }

std::string report_failed(ErrorKind kind, const std::string& message) {
  return to_json(Dict{{"error", static_cast<int>(kind)},
                      {"message", abridge(message, bounds::max_error_bytes)}});
}

WorkerRecord read_launch_report(const std::string& report) {
  const Dict fields = parse_json(report).value_or(Dict()).as<Dict>();
  if (const Value* kind = fields.find("error")) {
    detail::raise(static_cast<ErrorKind>(kind->as<std::uint8_t>()),
                  fields.at("message").as<std::string>());
  }
  return WorkerRecord::from_value(fields);
}

}  // namespace callsign
