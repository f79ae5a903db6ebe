#include "files/reference.hpp"
#include "support/checks.hpp"

#include <callsign/files.hpp>

#include <numeric>

namespace callsign::test {
namespace {

using namespace std::string_literals;

std::string npy(const std::string& header, const std::string& elements, char version = 1) {
  const std::string length = std::string(1, static_cast<char>(header.size() + 1)) +
                             std::string(version == 1 ? 1 : 3, '\0');
  return "\x93NUMPY"s + version + '\0' + length + header + "\n" + elements;
}

std::string header(const std::string& descr, const std::string& shape, bool fortran = false) {
  return "{'descr': " + descr + ", 'fortran_order': " + (fortran ? "True" : "False") +
         ", 'shape': " + shape + ", }";
}

Value load_bytes(const std::string& bytes) { return load(Folder().write("x.npy", bytes)); }

std::string refusal_of_npy(const std::string& bytes) {
  return error_of([&] { load_bytes(bytes); });
}

}  // namespace

TEST_SUITE_BEGIN("files");

TEST_CASE("the example's data set loads") {
  const Value digits = load(source("examples/digits/digits.npz"));
  const auto labels = digits.at("labels").as<Tensor>();
  const auto images = digits.at("images").as<Tensor>();
  CHECK(images.describe() == "f32[1797,64]");
  CHECK(images.view<float, 2>()(0, 2) == 5.0F / 16);
  CHECK(std::accumulate(labels.view<Index, 1>().begin(), labels.view<Index, 1>().end(), Index{0}) ==
        8070);
}

TEST_CASE("every header version, either byte order and Fortran order load") {
  const Value expected = Tensor::of<std::int16_t>({1, 2, 3, 4, 5, 6}, {2, 3});
  for (const char version : {'\1', '\2', '\3'}) {
    CHECK(load_bytes(npy(header("'<i2'", "(2, 3)"), "\1\0\2\0\3\0\4\0\5\0\6\0"s, version)) ==
          expected);
  }
  CHECK(load_bytes(npy(header("'>i2'", "(2L, 3L)", true), "\0\1\0\4\0\2\0\5\0\3\0\6"s)) ==
        expected);
  CHECK(to_json(load_bytes(npy(header("'>c8'", "()"), "\x3f\x80\0\0\x40\0\0\0"s))) == "[1.0, 2.0]");
  CHECK(to_json(load_bytes(npy(header("'|b1'", "(3,)"), "\0\1\7"s))) == "[false, true, true]");
  CHECK(load_bytes(npy(header("'<f8'", "(0, 4)", true), "")).describe() == "f64[0,4]");
}

TEST_CASE("a bad .npy file is refused with its cause") {
  CHECK(refusal_of_npy("") == has("BadFile", "x.npy", "empty"));
  CHECK(refusal_of_npy(npy(header("'<f4'", "(3,)"), "1234")) ==
        has("needs 12 bytes, but it holds 4"));
  CHECK(refusal_of_npy(npy(header("'<f4'", "(1000000000000,)"), "")) ==
        has("BadFile", "needs 4000000000000 bytes"));
  CHECK(refusal_of_npy(npy(header("'<f4'", "(9223372036854775807, 2)"), "")) ==
        has("BadFile", "no tensor can have"));
  CHECK(refusal_of_npy(npy(header("'|O'", "(1,)"), "")) == has("never unpickles"));
  CHECK(refusal_of_npy(npy(header("'<U3'", "(1,)"), "")) == has("needs 12 bytes"));
  CHECK(refusal_of_npy(npy(header("[('a', '|O')]", "(1,)"), "")) == has("never unpickles"));
  CHECK(refusal_of_npy(npy(header("'<f4'", "()"), "", 9)) == has("format 9"));
  CHECK(refusal_of_npy(npy(header("'<f4'", "()"), "").substr(0, 20)) ==
        has("ends inside its header"));
}

TEST_CASE("a damaged .npz file is refused") {
  std::string bytes = os::read_file(source("examples/digits/digits.npz"), mebibyte);
  CHECK(refusal_of_npy(bytes.substr(0, bytes.size() / 2)) == has("BadFile", "truncated"));
  std::string renamed = bytes;
  renamed[renamed.rfind("labels.npy")] ^= 1;
  CHECK(refusal_of_npy(renamed) == has("BadFile", "damaged"));
  bytes[bytes.size() / 2] ^= 1;
  CHECK(refusal_of_npy(bytes) == has("BadFile", "images.npy"));
}

TEST_CASE("a reference picks one array, also from a path with a colon") {
  const Folder folder;
  folder.write("a:b.npz", os::read_file(source("examples/digits/digits.npz"), mebibyte));
  CHECK(files::load_reference("a:b.npz:labels", folder / "").describe() == "i64[1797]");
  CHECK(error_of([&] { files::load_reference("a:b.npz:label", folder / ""); }) ==
        has("no array 'label'", "images, labels"));
  CHECK(error_of([&] { files::load_reference("c.npz:labels", folder / ""); }) ==
        has("BadFile", "c.npz: No such file"));
}

TEST_SUITE_END();
}  // namespace callsign::test
