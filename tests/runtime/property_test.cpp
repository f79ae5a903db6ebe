// Seeded by RC_PARAMS, which support/main.cpp sets unless the environment does.
#include "signature/catalog.hpp"
#include "signature/check.hpp"
#include "support/checks.hpp"
#include "text/wording.hpp"
#include "wire/flat_value.hpp"
#include "wire/value_codec.hpp"

#include <callsign/files.hpp>

#include <rapidcheck.h>

namespace callsign::test {
namespace {

int below(int limit) { return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0, limit)); }

std::string any_text() {
  const Words pieces{"a", "é", "\"", "\n", std::string(1, '\0'), "😀", "/"};
  std::string text;
  for (int left = below(4); left > 0; --left) {
    text += pieces[static_cast<std::size_t>(below(7))];
  }
  return text;
}

Tensor filled(DType dtype, const Shape& shape) {
  Tensor tensor = Tensor::uninitialized(dtype, shape);
  auto state = *rc::gen::arbitrary<std::uint32_t>();
  for (auto& byte :
       std::span(static_cast<std::uint8_t*>(tensor.mutable_data()), tensor.byte_size())) {
    state = state * 1664525U + 1013904223U;
    byte = static_cast<std::uint8_t>(state >> (dtype == DType::boolean ? 31U : 24U));
  }
  return tensor;
}

Value any_value(int depth) {
  const int kind =
      below(20) == 0 ? static_cast<int>(Value::Kind::big_integer) : below(depth > 0 ? 10 : 7);
  List items;
  for (int left = kind >= 7 && depth > 0 ? below(5) : 0; left > 0; --left) {
    items.push_back(any_value(depth - 1));
  }
  Dict dict;
  Shape shape(static_cast<std::size_t>(below(4)));
  switch (static_cast<Value::Kind>(kind)) {
    case Value::Kind::none:
    case Value::Kind::reference:
      return {};
    case Value::Kind::boolean:
      return below(2) == 0;
    case Value::Kind::integer:
      return *rc::gen::arbitrary<std::int64_t>();
    case Value::Kind::big_integer:
      return BigInt("-9" + std::to_string(*rc::gen::arbitrary<std::uint64_t>()));
    case Value::Kind::real:
      return *rc::gen::arbitrary<double>();
    case Value::Kind::str:
      return any_text() + std::string(below(8) == 0 ? 20'001 : 0, 'x');
    case Value::Kind::bytes:
      return Bytes(static_cast<std::size_t>(below(30'000)), static_cast<std::byte>(below(256)));
    case Value::Kind::tensor:
      std::generate(shape.begin(), shape.end(), [] { return below(30); });
      return filled(static_cast<DType>(below(detail::dtype_count)), shape);
    case Value::Kind::list:
      return items;
    case Value::Kind::tuple:
      return Tuple{items};
    case Value::Kind::tagged:
      break;
    case Value::Kind::dict:
      for (const Value& item : items) {
        dict.set(below(2) == 0 ? Key(below(100)) : Key(any_text()), item);
      }
  }
  return below(4) == 0 ? Value(Tagged("some.Type", dict)) : Value(dict);
}

/// A type as text, and a value of that type, given n = 2 and T = f64.
struct Typed {
  std::string type;
  Value value;
};

Typed any_typed(int depth) {
  const auto dtype = static_cast<DType>(below(detail::dtype_count));
  const std::vector<Typed> leaves{
      {"int", below(1000)},
      {"float", 0.5},
      {"u8", below(256)},
      {"bool", true},
      {"str", any_text()},
      {"bytes", Bytes(2)},
      {"dtype", dtype_name(dtype)},
      {"T", 1.5},
      {"T[n,3]", Tensor::zeros(DType::f64, {2, 3})},
      {"tensor", Tensor::zeros(dtype, {})},
      {dtype_name(dtype) + std::string("[...,_,n]"), Tensor::zeros(dtype, {4, 1, 5, 2})}};
  if (depth == 0 || below(2) == 0) {
    return leaves[static_cast<std::size_t>(below(static_cast<int>(leaves.size())))];
  }
  const Typed a = any_typed(depth - 1);
  const Typed b = any_typed(depth - 1);
  const std::vector<Typed> containers{
      {a.type + (a.type.ends_with('?') ? "" : "?"), below(2) == 0 ? a.value : Value()},
      {"list[" + a.type + "]", List{a.value, a.value}},
      {"tuple[" + a.type + "," + b.type + "]", Tuple{{a.value, b.value}}},
      {"dict[int," + a.type + "]", Dict{{1, a.value}}},
      {"{z: " + a.type + ", y: " + b.type + "}", Dict{{"y", b.value}, {"z", a.value}}}};
  return containers[static_cast<std::size_t>(below(5))];
}

struct Call {
  std::string signature;
  List arguments;
};

Call any_call() {
  Call call{"", {Tensor::zeros(DType::f64, {2})}};
  Words parameters{"first: T[n]"};
  for (int left = below(4); left > 0; --left) {
    const Typed typed = any_typed(3);
    parameters.push_back("p" + std::to_string(left) + ": " + typed.type);
    call.arguments.push_back(typed.value);
  }
  call.signature =
      "some.name@2(" + join(parameters) + ") -> " + any_typed(2).type + " where T: f32 | f64";
  return call;
}

}  // namespace

TEST_SUITE_BEGIN("properties");

TEST_CASE("any value survives the codec") {
  CHECK(rc::check([] {
    const Value value = any_value(3);
    const wire::Payload payload = wire::encode_value(value);
    RC_ASSERT(static_cast<bool>(wire::decode_value(payload) == value));
    RC_ASSERT(static_cast<bool>(wire::decode_value(payload.in_segment()) == value));
  }));
}

TEST_CASE("the codec's short cut writes what the schema's code does, and reads as it does") {
  const auto text_of = [](const wire::Payload& payload) {
    return std::string(os::as_text(payload.contiguous().bytes()));
  };
  CHECK(rc::check([&] {
    const List scalars{
        {}, true, false, *rc::gen::arbitrary<std::int64_t>(), -0.0, *rc::gen::arbitrary<double>()};
    List items(static_cast<std::size_t>(below(12)));
    for (Value& item : items) {
      item = scalars[static_cast<std::size_t>(below(6))];
    }
    const Value value = items.size() % 3 == 1 ? items[0] : Value(items);
    std::string bytes = text_of(wire::Payload(wire::encode_flat(value)));
    RC_ASSERT(bytes == text_of(wire::encode_by_schema(value)));
    RC_ASSERT(static_cast<bool>(wire::decode_flat(os::as_bytes(bytes)) == value));

    for (std::size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
      std::string changed = bytes;
      changed[bit / 8] = static_cast<char>(changed[bit / 8] ^ (1 << (bit % 8)));
      const os::Buffer aligned = os::Buffer::copy_of(os::as_bytes(changed));
      if (const std::optional<Value> read = wire::decode_flat(aligned.bytes())) {
        const Value expected = wire::decode_by_schema(wire::Payload(aligned));
        RC_ASSERT(text_of(wire::encode_value(*read)) == text_of(wire::encode_value(expected)));
      }
    }
  }));
}

TEST_CASE("any value survives a file") {
  const Folder folder;
  CHECK(rc::check([&] {
    const Value value = any_value(3);
    save(folder / "value", value, {.durable = false});
    RC_ASSERT(static_cast<bool>(load(folder / "value", {.like = value}) == value));
  }));
}

TEST_CASE("a payload that is cut short is refused") {
  CHECK(rc::check([] {
    const os::Buffer whole = wire::encode_value(any_value(2)).contiguous();
    const wire::Payload cut(
        whole.slice(0, static_cast<std::size_t>(below(static_cast<int>(whole.size)))));
    RC_ASSERT(error_of([&] { wire::decode_value(cut); }).starts_with("BadMessage"));
  }));
}

TEST_CASE("any signature prints as it was written, and survives the catalog") {
  CHECK(rc::check([] {
    const std::string text = any_call().signature;
    const Signature signature = parse_signature(text);
    RC_ASSERT(signature.text() == text);
    const Signature received =
        decode_catalog(encode_catalog({{signature, "", ""}})).at(0).signature;
    RC_ASSERT(received.text() == text);
    RC_ASSERT(received.fingerprint() == signature.fingerprint());
  }));
}

TEST_CASE("arguments of the right types pass unchanged, and checking twice is checking once") {
  CHECK(rc::check([] {
    const Call call = any_call();
    const Signature signature = parse_signature(call.signature);
    List arguments = call.arguments;
    check_arguments(signature, arguments);
    RC_ASSERT(static_cast<bool>(arguments == call.arguments));

    arguments.back() = any_value(2);
    const std::string refusal = error_of([&] { check_arguments(signature, arguments); });
    if (refusal == "no error") {
      const List once = arguments;
      check_arguments(signature, arguments);
      RC_ASSERT(to_json(arguments) == to_json(once));
    } else {
      RC_ASSERT(refusal.starts_with("SignatureMismatch: " + call.signature));
    }
  }));
}

TEST_SUITE_END();
}  // namespace callsign::test
