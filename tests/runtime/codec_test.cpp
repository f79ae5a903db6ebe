#include "support/checks.hpp"
#include "wire/capnp.hpp"
#include "wire/value_codec.hpp"

#include <value.capnp.h>

#include <array>

namespace callsign::test {
namespace {

std::string refusal_of(const std::function<void(schema::Value::Builder)>& fill,
                       std::size_t heap_bytes = 0) {
  const os::Buffer head = wire::build_message<schema::Value>(kibibyte, fill);
  std::string bytes(os::as_text(head.bytes()));
  bytes.resize(heap_bytes > 0 ? (bytes.size() + 63) / 64 * 64 + heap_bytes : bytes.size());
  return error_of(
      [&] { wire::decode_value(wire::Payload(os::Buffer::copy_of(os::as_bytes(bytes)))); });
}

std::string refusal_of_tensor(DType dtype, const Shape& shape, std::string_view elements) {
  return refusal_of([&](schema::Value::Builder value) {
    auto tensor = value.initTensor();
    tensor.setDtype(static_cast<schema::DType>(dtype));
    tensor.setShape(kj::arrayPtr(shape.data(), shape.size()));
    tensor.initElements().setHere(wire::data_of(os::as_bytes(elements)));
  });
}

Value nested(int levels) { return levels == 0 ? Value(1) : Value(Dict{{"k", nested(levels - 1)}}); }

}  // namespace

TEST_SUITE_BEGIN("runtime");

TEST_CASE("a large tensor is not copied by encoding or by decoding") {
  const Tensor large = Tensor::zeros(DType::f32, {1 << 20});
  const wire::Payload payload = wire::encode_value(large);
  CHECK(payload.piece(payload.piece_count() - 1).data.get() == large.data());

  const wire::Payload received = payload.in_segment();
  const auto decoded = wire::decode_value(received).as<Tensor>();
  CHECK((decoded == large));
  CHECK(static_cast<const std::byte*>(decoded.data()) + decoded.byte_size() ==
        received.piece(0).data.get() + received.size());
}

TEST_CASE("nesting is accepted up to the limit, and refused beyond it by both sides") {
  CHECK(wire::decode_value(wire::encode_value(nested(64))) == nested(64));
  CHECK(error_of([] { wire::encode_value(nested(65)); }) == has("LimitExceeded", "64 levels"));
  CHECK(refusal_of([](schema::Value::Builder value) {
          for (int level = 0; level < 10'000; ++level) {
            value = value.initList(1)[0];
          }
        }) == has("LimitExceeded", "64 levels"));
}

TEST_CASE("what is not data is refused before it is sent") {
  CHECK(error_of([] { wire::encode_value("caf\xe9"); }) == has("NotData", "UTF-8"));
  CHECK(error_of([] { wire::encode_value(Tensor::copy_of(DType::boolean, {1}, "\2")); }) ==
        has("NotData"));
}

TEST_CASE("a tensor whose shape overflows or disagrees with its bytes is refused") {
  CHECK(refusal_of_tensor(DType::f32, {2}, "12345678") == "no error");
  CHECK(refusal_of_tensor(DType::f32, {3}, "12345678") ==
        has("BadMessage", "needs 12 bytes, but it has 8"));
  CHECK(refusal_of_tensor(DType::f32, {1L << 40}, "") == has("BadMessage"));
  CHECK(refusal_of_tensor(DType::f32, {1L << 62, 1}, "") == has("LimitExceeded"));
  CHECK(refusal_of_tensor(DType::f32, {-2, -1}, "12345678") == has("LimitExceeded"));
  CHECK(refusal_of_tensor(static_cast<DType>(99), {}, "") == has("unknown dtype 99"));
  CHECK(refusal_of_tensor(DType::boolean, {1}, "\2") == has("neither 0 nor 1"));
}

TEST_CASE("heap ranges must follow each other inside the payload") {
  const auto two_ranges = [](std::uint64_t second_offset, std::uint64_t second_size) {
    return refusal_of(
        [&](schema::Value::Builder value) {
          auto items = value.initList(2);
          items[0].initBytes().initHeap().setSize(64);
          auto second = items[1].initBytes().initHeap();
          second.setOffset(second_offset);
          second.setSize(second_size);
        },
        128);
  };
  CHECK(two_ranges(64, 64) == "no error");
  CHECK(two_ranges(0, 64) == has("out of place"));
  CHECK(two_ranges(64, 65) == has("out of place"));
  CHECK(two_ranges(64, UINT64_MAX) == has("out of place"));
  CHECK(two_ranges(64, 1) == has("doesn't use"));
}

TEST_CASE("empty input, bad text and bad keys are refused") {
  CHECK(error_of([] { wire::decode_value({}); }) == has("BadMessage"));
  CHECK(refusal_of([](auto value) {
          value.initStr().setHere(wire::data_of(os::as_bytes("\xed\xa0\x80")));
        }) == has("not UTF-8"));
  CHECK(refusal_of([](auto value) { value.initDict(1); }) == has("neither an int nor a str"));
  CHECK(refusal_of([](auto value) {
          for (auto entry : value.initDict(2)) {
            entry.initKey().setInteger(1);
          }
        }) == has("twice"));
}

TEST_CASE("a short message can't claim a huge list") {
  // A root struct whose list pointer claims 2^29 - 1 elements of no size.
  const std::array<std::uint64_t, 5> words{4ULL << 32U, (2ULL << 32U) | (1ULL << 48U), 7ULL, 0,
                                           1ULL | (((1ULL << 29U) - 1) << 35U)};
  const wire::Payload payload(os::Buffer::copy_of(std::as_bytes(std::span(words))));
  CHECK(error_of([&] { wire::decode_value(payload); }) == has("BadMessage", "traversal limit"));
}

TEST_SUITE_END();
}  // namespace callsign::test
