#include "fuzz/targets.hpp"

#include "directory/launch_report.hpp"
#include "files/tree.hpp"
#include "os/file.hpp"
#include "rows/rows.hpp"
#include "schedule/child_messages.hpp"
#include "signature/catalog.hpp"
#include "signature/check.hpp"
#include "signature/from_text.hpp"
#include "sweep/open_study.hpp"
#include "text/json.hpp"
#include "transport/sockets.hpp"
#include "wire/channel.hpp"
#include "wire/value_codec.hpp"

#include <callsign/files.hpp>
#include <callsign/table.hpp>

#include <cmath>
#include <cstring>

namespace callsign::fuzz {
namespace {

using namespace std::string_literals;

constexpr const char* rich_signature =
    "a.b@2(x: T[...,n,3], by: T, k: static int = 1, r: {a: dict[int,c64[_]?], b: tuple[str,f32]} = "
    R"({"a": {}, "b": ["s", 1]}, d: dtype = f16) -> stream[list[u8[n]]] where T: f32 | i8)";

void expect(bool condition, const char* what) {
  if (!condition) {
    throw std::logic_error(what);
  }
}

wire::Payload payload_of(std::string_view input) {
  return wire::Payload(os::Buffer::copy_of(os::as_bytes(input)));
}

std::string bytes_of(const wire::Payload& payload) {
  return std::string(os::as_text(payload.contiguous().bytes()));
}

/// Calls `read` with a path whose contents are `input`.
template <class Read>
void as_file(std::string_view input, const Read& read) {
  const os::Descriptor file = os::sealed_segment("fuzz", input);
  read(os::path_of(file.get()));
}

Value rich_value() {
  return Dict{{"a", List{1, 2.5, Value(), true, UINT64_MAX, INFINITY, Tagged("set", List{1})}},
              {3, Tuple{{"é", Bytes(2), Tensor::zeros(DType::boolean, {2, 2})}}}};
}

void parse_value(std::string_view input) {
  const std::string once = bytes_of(wire::encode_value(wire::decode_value(payload_of(input))));
  expect(bytes_of(wire::encode_value(wire::decode_value(payload_of(once)))) == once,
         "a value changes in the codec");
}

Value rich_table() {
  const Column words = std::vector<std::optional<std::string>>{"a", std::nullopt, "bc"};
  Dict coded = Column(std::vector<std::int8_t>{2, 0, 1}).parts();
  coded.set("dictionary", words.parts());
  const Dict lists{{"format", "+l"},
                   {"length", 3},
                   {"offsets", Tensor::of<std::int32_t>({0, 2, 2, 3})},
                   {"children", List{Column({true, false, true}).parts()}}};
  return Table{{"words", words}, {"coded", Column(Value(coded))}, {"lists", Column(Value(lists))}};
}

/// Whatever passes a table's checks can be read in full.
void parse_table(std::string_view input) {
  const Table table(wire::decode_value(payload_of(input)));
  for (const Column& column : table.columns()) {
    for (Index row = 0; row < std::min<Index>(column.size(), 100); ++row) {
      column.at(row);
    }
  }
}

/// The input is parts, each after its length as a u32; they pair up as frame and chunk.
void parse_frames(std::string_view input) {
  const auto take = [&] {
    std::uint32_t length = 0;
    input.remove_prefix(input.copy(reinterpret_cast<char*>(&length), sizeof length));
    const std::string_view part = input.substr(0, length);
    input.remove_prefix(part.size());
    return os::as_bytes(part);
  };
  wire::Channel channel(wire::Channel::Storage::segments, mebibyte);
  while (!input.empty()) {
    const auto frame = take();
    channel.receive(frame, take());
  }
}

std::string frames_of(const std::vector<wire::Message>& messages) {
  wire::Channel channel(wire::Channel::Storage::segments, mebibyte);
  for (wire::Message message : messages) {
    channel.send(std::move(message));
  }
  std::string input;
  channel.flush([&](const os::Buffer& frame, const os::Buffer& chunk) {
    for (const os::Buffer& part : {frame, chunk}) {
      const auto length = static_cast<std::uint32_t>(part.size);
      input.append(reinterpret_cast<const char*>(&length), sizeof length)
          .append(os::as_text(part.bytes()));
    }
  });
  return input;
}

void parse_signature_text(std::string_view input) {
  const Signature signature = parse_signature(input);
  std::string fingerprint;
  try {
    fingerprint = parse_signature(signature.text()).fingerprint();
  } catch (const Error& error) {
    expect(signature.text().size() > bounds::max_signature_bytes, error.what());
    return;
  }
  expect(fingerprint == signature.fingerprint(), "a signature changes when it is printed");
}

void parse_catalog(std::string_view input) {
  for (const CatalogEntry& entry : decode_catalog(payload_of(input))) {
    entry.signature.fingerprint();
    List arguments(entry.signature.parameters.size(), Tensor::zeros(DType::f32, {2, 3}));
    try {
      check_arguments(entry.signature, arguments);
    } catch (const SignatureMismatch&) {
      continue;
    }
  }
}

/// The first byte picks a parameter, and the rest is what a user typed for it.
void parse_argument(std::string_view input) {
  static const Signature signature = parse_signature(
      "f(a: T[...,n], b: dict[int,list[tuple[u8,c64[2]?]]], c: {x: bf16, y: bytes}, d, e: str?) -> "
      "none");
  if (!input.empty()) {
    const Parameter& parameter =
        signature.parameters[static_cast<unsigned char>(input[0]) % signature.parameters.size()];
    Value value = value_from_text(signature, parameter, std::string(input.substr(1)));
    check_alone(signature, parameter, value);
  }
}

void parse_data_file(std::string_view input) {
  as_file(input, [](const std::string& path) { load(path); });
}

std::string saved(const Value& value) {
  const os::TemporaryDirectory directory;
  save(directory.path() / "seed", value);
  return os::read_file(directory.path() / "seed", mebibyte);
}

/// Reaches the reader of the tree, which its checksum would otherwise shield.
void parse_tree(std::string_view input) {
  static const Value value = rich_value();
  files::Safetensors contents = files::flatten(value, false);
  contents.metadata[files::tree_key] = input;
  contents.metadata[files::checksum_key] = files::checksum_of(os::as_bytes(input));
  files::unflatten(contents, std::nullopt, files::Depth::verified);
  files::unflatten(contents, "3/2", files::Depth::verified);
}

void parse_rows(std::string_view input) {
  static const Signature signature =
      parse_signature("f(name: str, rate: float, on: bool? = none, extra = 1) -> none");
  as_file(input, [](const std::string& path) {
    cli::read_rows({path, signature}, [](const cli::CallRow& row) {
      if (!row.problem.empty()) {
        throw BadFile(row.problem);
      }
    });
  });
}

void parse_sweep_file(std::string_view input) {
  as_file(input, [](const std::string& path) {
    const driver::SweepFile file = driver::read_sweep_file(path);
    const driver::History none;
    const auto sampler = file.method.make_sampler({file.space, 0, none, false});
    file.space.position_of(sampler->propose(none).value_or(Dict()));
  });
}

void parse_record(std::string_view input) { read_launch_report(std::string(input)); }
void parse_key(std::string_view input) { transport::ClusterKey::parse(input, "the input"); }

void parse_address(std::string_view input) {
  const std::string text = transport::Address::parse(input).text();
  expect(transport::Address::parse(text).text() == text, "an address changes when it is printed");
}

std::string npy_seed() {
  return "\x93NUMPY\1\0\x3b\0{'descr': '>i2', 'fortran_order': True, 'shape': (2, 1), }\n\0\1\0\2"s;
}

std::string records_seed() {
  const std::string header =
      "{'descr': [('a', '<U1'), ('b', [('c', '<M8[D]')], (1,))], 'fortran_order': False, 'shape': "
      "(1,), }\n";
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header +
         std::string(12, '\0');
}

/// A ZIP archive whose one member is `npy_seed`, stored.
std::string npz_seed() {
  const auto u32 = [](std::size_t number) {
    return std::string(reinterpret_cast<const char*>(&number), 4);
  };
  const std::string member = npy_seed();
  const std::string facts = "\x14" + std::string(9, '\0') + u32(0xd66581e4) + u32(member.size()) +
                            u32(member.size()) + u32(5);
  const std::string local = "PK\3\4" + facts + "a.npy" + member;
  const std::string central = "PK\1\2\x14\0"s + facts + std::string(14, '\0') + "a.npy";
  return local + central + "PK\5\6\0\0\0\0\1\0\1\0"s + u32(central.size()) + u32(local.size()) +
         "\0\0"s;
}

}  // namespace

std::vector<Target> targets() {
  const wire::Payload small = wire::encode_value(rich_value());
  const wire::Payload large =
      wire::encode_value(List{Tensor::zeros(DType::u8, {66'000}), Bytes(17'000)});
  return {
      {"value", parse_value, {bytes_of(small), bytes_of(large)}},
      {"table", parse_table, {bytes_of(wire::encode_value(rich_table()))}},
      {"frame",
       parse_frames,
       {frames_of(
            {wire::Hello(), wire::Welcome{.catalog = small, .variants = {wire::VariantName{1}}},
             wire::Call{.arguments = small}, wire::Result{.value = small},
             wire::Failure{.message = "m"}, wire::Returned(), wire::Checkpoint{.value = small},
             wire::RunProgress{.done = 1, .value = small}, wire::Load(), wire::Goodbye()}),
        frames_of({wire::Call{.arguments = small, .checkpoint = large}, wire::Cancel()}),
        frames_of({wire::Printed{"f task 1 on h", "line\n"}, wire::Timing{}, wire::Backlog{small},
                   wire::Question{1, 2}, wire::Question{.value = small}, wire::Answer{1, small}}),
        frames_of({wire::Call{.resources = {{"gpus", 500}}, .inputs = small, .stored = {{1, 2}}},
                   wire::Hold{{1, 2}, "host:1"}, wire::Holding{}, wire::Fetch{},
                   wire::Item{.value = small}, wire::Metrics{.value = small},
                   wire::Output{.value = small}, wire::Prepared(), wire::Reloaded{"", small},
                   wire::Object{{1, 2}, large}}),
        frames_of({wire::Call{.rank = std::make_shared<wire::Rank>(wire::Rank{.master_host = "h"})},
                   wire::Reserved{{}, 1, "0,1"}, wire::GangStep{}, wire::Stalled{},
                   wire::Reply{.details = small, .object = {1, 2}},
                   wire::Request{.details = small, .value = large}})}},
      {"child_call",
       [](std::string_view input) { driver::ChildCall::decode(payload_of(input)); },
       {bytes_of(driver::ChildCall{"f",
                                   "fingerprint",
                                   "build",
                                   {.timeout = Seconds(1), .resources = {{"gpus", 500}}},
                                   {},
                                   1,
                                   {{2, wire::References::Found::As::ref}}}
                     .encode())}},
      {"signature",
       parse_signature_text,
       {"f(x: f32[n], s = 'a', t: float = -inf) -> f64", rich_signature,
        R"(g(t: table[a: f64?, "b c": list[str]], *r: set[date], **k: geo.Point?) -> sparse)"}},
      {"catalog",
       parse_catalog,
       {bytes_of(encode_catalog({{parse_signature(rich_signature), "build", "module"}}))}},
      {"argument",
       parse_argument,
       {"\0[[1, 2], [3, \"NaN\"]]"s, "\1{\"1\": [[2, [0, 1]]]}", "\2{\"x\": 1.5, \"y\": \"b\"}",
        "\3word", "\4null"}},
      {"data_file", parse_data_file, {npy_seed(), records_seed(), npz_seed(), saved(rich_value())}},
      {"tree", parse_tree, {files::flatten(rich_value(), true).metadata.at(files::tree_key)}},
      {"rows",
       parse_rows,
       {"title\r\nName;Rate;on;extra\n\"a;\"\"b\";1.234,5;yes;[1]\n\nc;2e-3;;007\n",
        "{\"name\": \"a\", \"rate\": 1}\n[\"b\", 2]\n"}},
      {"sweep_file",
       parse_sweep_file,
       {"function: f\nmethod: grid\nmetric: {name: l, goal: maximize, target: 1}\ninputs: {x: "
        "'@x'}\nresources: {cpus: 2}\nparameters:\n"
        "  a: {values: [1, 1e-4, x]}\n  b: {min: 1, max: 3}\n  c:\n    parameters:\n      d: "
        "{distribution: q_uniform, min: 0, max: 1, q: 0.5}\n",
        "method: tpe\nmetric: {name: l}\nearly_terminate: {type: hyperband, max_iter: 9, s: "
        "2}\nparameters:\n  a: &a {values: [1, 2], probabilities: [0.5, 0.5]}\n  b: {distribution: "
        "q_beta, a: 2, q: 0.1, when: {a: [1]}}\n  c: {<<: *a}\n  d: {distribution: log_normal, mu: "
        "1}\n"}},
      {"record", parse_record, {report_started({"id", "a:1", "k", 1, "p"})}},
      {"key", parse_key, {"callsign-key-1:" + std::string(64, 'f')}},
      {"address", parse_address, {"host:1", "[::1]:65535"}},
  };
}

}  // namespace callsign::fuzz
