#include "support/checks.hpp"

#include <callsign/files.hpp>

#include <sys/resource.h>

#include <bit>
#include <cmath>
#include <complex>
#include <csignal>
#include <fstream>

namespace callsign::test {
namespace {

namespace fs = std::filesystem;

Tensor floats(Index count, float value = 0) {
  return Tensor::of(std::vector<float>(static_cast<std::size_t>(count), value));
}

/// What format1.safetensors holds. Every later version must read that file as this.
Value format1() {
  return Dict{
      {"params", Dict{{"dense", Dict{{"kernel", Tensor::of<float>({1, 2, 3, 4, 5, 6}, {2, 3})}}}}},
      {"params/dense/kernel", Tensor::of<BFloat16>({BFloat16(1.5F)}, {})},
      {"wave", Tensor::of<std::complex<double>>({{1, -2}})},
      {7, Tuple{{Value(), true, -3, 0.1, -INFINITY, "é", Bytes{std::byte{0}, std::byte{255}}}}},
      {"rng", BigInt("340282366920938463463374607431768211455")},
      {"empty", List{List(), Tuple(), Dict(), Tensor::zeros(DType::u8, {0, 2})}}};
}

Value through_file(const Value& value) {
  const Folder folder;
  save(folder / "v.safetensors", value);
  return load(folder / "v.safetensors");
}

std::string refusal_of(const std::string& bytes) {
  const Folder folder;
  return error_of([&] { load(folder.write("x.safetensors", bytes)); });
}

std::string foreign(const std::string& header, std::uint64_t length, std::size_t data_bytes) {
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header +
         std::string(data_bytes, '\0');
}

std::string entry(const std::string& name, const std::string& shape, std::uint64_t begin,
                  std::uint64_t end) {
  return "\"" + name + R"(":{"dtype":"U8","shape":)" + shape + ",\"data_offsets\":[" +
         std::to_string(begin) + "," + std::to_string(end) + "]}";
}

/// Saves in a child whose files may not pass 100,000 bytes. It exits with 7 if it is refused.
os::ExitStatus save_with_little_room(const std::string& path, sighandler_t on_overflow) {
  return status_of(in_child([&] {
    const rlimit room{100'000, 100'000};
    const rlimit no_core{0, 0};
    ::setrlimit(RLIMIT_FSIZE, &room);
    ::setrlimit(RLIMIT_CORE, &no_core);
    std::signal(SIGXFSZ, on_overflow);
    const std::string error = error_of([&] { save(path, floats(1'000'000)); });
    return error == has("BadFile", "too large") ? 7 : 8;
  }));
}

std::int64_t page_faults() {
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt + usage.ru_majflt;
}

}  // namespace

TEST_SUITE_BEGIN("files");

TEST_CASE("a file of format 1 opens whole") {
  CHECK(load(source("tests/files/format1.safetensors")) == format1());
}

TEST_CASE("awkward values come back exactly") {
  Value deepest = floats(1);
  for (int level = 0; level < 64; ++level) {
    deepest = Dict{{"", deepest}};
  }
  const Dict clashing{{1, floats(1, 1)},
                      {"1", floats(1, 2)},
                      {"1~2", floats(1, 3)},
                      {"__metadata__", floats(1, 4)},
                      {"dict", Dict{{"tuple", 1}}}};
  for (const Value& value :
       {format1(), deepest, Value(clashing), Value(), Value(floats(3)),
        Value(BigInt("-" + std::string(999, '9'))), Value(5e-324), Value(1.7976931348623157e308),
        Value(INT64_MIN), Value(std::string(200'000, '"')), Value(Bytes(200'000, std::byte{9})),
        Value(std::string("\0\n", 2)), Value(Tensor::zeros(DType::c128, Shape(32, 1)))}) {
    CHECK((through_file(value) == value));
  }
  for (const std::uint64_t bits :
       {0x8000000000000000ULL, 0x7ff8000000000000ULL, 0xfff8000000000123ULL}) {
    CHECK(std::bit_cast<std::uint64_t>(through_file(std::bit_cast<double>(bits)).as<double>()) ==
          bits);
  }
  CHECK(to_json(through_file(Dict{{"z", 1.0}, {"a", 1}})) == R"({"z": 1.0, "a": 1})");
  CHECK(error_of([&] { through_file(List(1, deepest)); }) == has("LimitExceeded"));
}

TEST_CASE("a header's length is never taken for another format's signature") {
  for (const std::uint64_t length : {0x0280U, 0x4b50U}) {
    CHECK(refusal_of(foreign("{}" + std::string(length - 2, ' '), length, 0)) == "no error");
  }
}

TEST_CASE("a template lists every difference, or takes what matches") {
  const Folder folder;
  save(folder / "m", Dict{{"w", floats(2, 1)},
                          {"b", floats(3, 1)},
                          {"old", Dict{{"x", 1}, {"y", "s"}}},
                          {"loss", 0.5},
                          {"pair", List{1, 2}}});
  const Value like = Dict{{"loss", Value()},
                          {"w", floats(2)},
                          {"b", floats(4)},
                          {"new", Dict{{"z", floats(1)}}},
                          {"pair", Tuple{{0, 0}}}};
  CHECK(error_of([&] { load(folder / "m", {.like = like}); }) ==
        has("StructureMismatch", "4 places", "\n  b: expected f32[4], found f32[3]",
            "\n  new/z: missing; expected f32[1]", "\n  old/x: extra; found int",
            "\n  old/y: extra"));
  const Matched matched = load_matching(folder / "m", {.like = like});
  CHECK(matched.differences.size() == 4);
  CHECK(matched.value == Value(Dict{{"loss", 0.5},
                                    {"w", floats(2, 1)},
                                    {"b", floats(4)},
                                    {"new", Dict{{"z", floats(1)}}},
                                    {"pair", Tuple{{1, 2}}}}));
  CHECK(error_of([&] {
          load(folder / "m", {.like = Tensor::zeros(DType::f64, {2}), .entry = "w"});
        }) == has("expected f64[2], found f32[2]"));
}

TEST_CASE("no damaged byte and no truncation goes unnoticed") {
  const std::string good = os::read_file(source("tests/files/format1.safetensors"), mebibyte);
  const Folder folder;
  for (std::size_t at = 0; at < good.size(); ++at) {
    std::string damaged = good;
    damaged[at] ^= 1;
    CAPTURE(at);
    REQUIRE(error_of([&] { load(folder.write("x.safetensors", damaged)); }) == has("BadFile"));
    REQUIRE(error_of([&] { load(folder.write("x.safetensors", good.substr(0, at))); }) ==
            has("BadFile"));
  }
  std::string later = good;
  later[later.find("\"1\"", later.find("callsign.format")) + 1] = '3';
  CHECK(refusal_of(later) == has("format 3", "upgrade"));
}

TEST_CASE("an inconsistent header is refused with its cause") {
  const auto refusal = [](const std::string& entries, std::size_t bytes) {
    return refusal_of(foreign("{" + entries + "}", entries.size() + 2, bytes));
  };
  CHECK(refusal(entry("a", "[2]", 0, 2), 2) == "no error");
  CHECK(refusal(entry("a", "[3]", 0, 2), 2) == has("needs 3 bytes, but it has 2"));
  CHECK(refusal(entry("a", "[1000000000000]", 0, 1'000'000'000'000), 2) == has("truncated"));
  CHECK(refusal(entry("a", "[4294967296,4294967296]", 0, 0), 0) == has("no tensor can have"));
  CHECK(refusal(entry("a", "[2]", 0, 2) + "," + entry("b", "[2]", 1, 3), 3) == has("overlap"));
  CHECK(refusal(entry("a", "[2]", 0, 2), 3) == has("gap"));
  CHECK(refusal(entry("a", "[1]", 0, 1) + "," + entry("a", "[1]", 1, 2), 2) == has("twice"));
  CHECK(refusal_of(foreign("{}", 1ULL << 60U, 0)) == has("ends inside its header"));
}

TEST_CASE("overwriting a file changes what was loaded from it only with mmap") {
  const Folder folder;
  const auto nested = [](float number) { return Dict{{"a", List{Tuple{{floats(4096, number)}}}}}; };
  save(folder / "best", nested(1));
  save(folder / "last", nested(2));
  const Value copied = load(folder / "best");
  const Value mapped = load(folder / "best", {.mmap = true});
  std::ofstream(folder / "best") << folder.read("last");
  CHECK(mapped == Value(nested(2)));
  std::filesystem::resize_file(folder / "best", 0);
  CHECK(copied == Value(nested(1)));
}

TEST_CASE("one entry is read and checked without the rest") {
  const Folder folder;
  save(folder / "m", Dict{{"a", Dict{{"b", floats(16, 1)}}}, {"c", floats(16, 2)}});
  std::fstream(folder / "m").seekp(-1, std::ios::end) << 'x';
  CHECK(error_of([&] { load(folder / "m"); }) == has("tensor c doesn't match its checksum"));
  CHECK(load(folder / "m", {.entry = "a"}) == Value(Dict{{"b", floats(16, 1)}}));
  CHECK(load(folder / "m", {.verify = false}).at("c").describe() == "f32[16]");
  CHECK(error_of([&] { load(folder / "m", {.entry = "a/d"}); }) == has("no entry 'a/d'", "a/b"));

  constexpr std::uint64_t huge = 10'000'000'001;
  const std::string header = "{" + entry("huge", "[10000000001]", 0, huge) + "," +
                             entry("small", "[3]", huge, huge + 3) + "}";
  fs::resize_file(folder.write("sparse", foreign(header, header.size(), 0)),
                  8 + header.size() + huge + 3);
  const std::int64_t before = page_faults();
  CHECK(load(folder / "sparse", {.entry = "small"}).describe() == "u8[3]");
  CHECK(page_faults() - before < 200);
}

TEST_CASE("a full disk leaves no draft, and after that or a kill the previous file still loads") {
  for (const char* name : {"m.safetensors", "m.npy", "m.npz"}) {
    const Folder folder;
    save(folder / name, floats(3, 1));
    const Value before = load(folder / name);
    CHECK(save_with_little_room(folder / name, SIG_IGN).code == 7);
    CHECK(std::distance(fs::directory_iterator(folder / ""), {}) == 1);
    CHECK(save_with_little_room(folder / name, SIG_DFL).signal == SIGXFSZ);
    CHECK(load(folder / name) == before);
  }
}

TEST_CASE("saving over a file keeps its mode, its links, and what was loaded from it") {
  const Folder folder;
  save(folder / "m", floats(1024, 1));
  fs::permissions(folder / "m", fs::perms(0640));
  fs::create_symlink("m", folder / "latest");
  const Value loaded = load(folder / "m");
  save(folder / "latest", List{loaded, 2});
  CHECK(loaded == Value(floats(1024, 1)));
  CHECK(load(folder / "m").kind() == Value::Kind::list);
  CHECK(fs::status(folder / "m").permissions() == fs::perms(0640));
}

TEST_CASE("what a format can't hold, and pickles, are refused with the way out") {
  const Folder folder;
  CHECK(error_of([&] { save(folder / "a.npy", Tensor::zeros(DType::bf16, {1})); }) ==
        has("BadFile", "bf16", ".safetensors"));
  CHECK(error_of([&] {
          save(folder / "a.npz", Dict{{"name", "text"}});
        }) == has("the entry name is str"));
  CHECK(error_of([&] { save(folder / "absent/a", 1); }) == has("BadFile", "No such file"));
  CHECK(error_of([&] { load(folder / "never opened.pt"); }) == has("is a pickle", "save_file"));
  CHECK(fs::is_empty(folder / ""));
  save(folder / "small.npz", floats(100'000), {.compress = true});
  CHECK(fs::file_size(folder / "small.npz") < 2000);
  CHECK(load(folder / "small.npz").at("arr_0") == Value(floats(100'000)));
}

TEST_SUITE_END();
}  // namespace callsign::test
