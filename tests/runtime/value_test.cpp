#include "support/checks.hpp"

#include <cmath>

namespace callsign::test {
TEST_SUITE_BEGIN("runtime");

TEST_CASE("a tensor is aligned, and a copy that is written to leaves the original alone") {
  const Tensor original = Tensor::of<float>({1, 2, 3, 4, 5, 6}, {2, 3});
  Tensor copy = original;
  CHECK(copy.data() == original.data());
  copy.mutable_view<float, 2>()(1, 2) = 60;
  CHECK(original.view<float, 2>()(1, 2) == 6);
  CHECK(copy.view<float, 2>()[5] == 60);
  CHECK(reinterpret_cast<std::uintptr_t>(copy.data()) % 64 == 0);
}

TEST_CASE("a tensor refuses a wrong view and an impossible shape") {
  CHECK(error_of([] {
          Tensor::zeros(DType::f64, {3, 4}).view<float, 2>();
        }) == has("SignatureMismatch", "f32", "f64[3,4]"));
  CHECK(error_of([] {
          Tensor::of<int>({1, 2, 3}, {2, 2});
        }) == has("3 elements don't fill i32[2,2]"));
  CHECK(error_of([] { Tensor::zeros(DType::u8, {-1}); }) == has("LimitExceeded"));
  CHECK(error_of([] {
          Tensor::zeros(DType::u8, {1L << 32, 0, 1L << 32});
        }) == has("LimitExceeded"));
  CHECK(error_of([] { Tensor::zeros(DType::u8, Shape(33, 1)); }) == has("33 dimensions"));
}

TEST_CASE("every half-precision number survives a trip through float") {
  int changed = 0;
  for (std::uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
    const auto half = __builtin_bit_cast(Float16, static_cast<std::uint16_t>(bits));
    const auto brain = __builtin_bit_cast(BFloat16, static_cast<std::uint16_t>(bits));
    changed += !std::isnan(float{half}) && Float16(float{half}).bits != bits ? 1 : 0;
    changed += !std::isnan(float{brain}) && BFloat16(float{brain}).bits != bits ? 1 : 0;
  }
  CHECK(changed == 0);
}

TEST_CASE("narrowing to half precision rounds to nearest, ties to even") {
  CHECK(Float16(1.0F).bits == 0x3c00);
  CHECK(Float16(2049.0F).bits == 0x6800);
  CHECK(Float16(2051.0F).bits == 0x6802);
  CHECK(Float16(65519.0F).bits == 0x7bff);
  CHECK(Float16(65520.0F).bits == 0x7c00);
  CHECK(Float16(-0x1p-24F).bits == 0x8001);
  CHECK(Float16(0x1p-25F).bits == 0);
  CHECK(BFloat16(257.0F).bits == 0x4380);
  CHECK(BFloat16(259.0F).bits == 0x4382);
  CHECK(std::isnan(float{Float16(NAN)}));
  CHECK(std::isnan(float{BFloat16(NAN)}));
}

TEST_CASE("a conversion never loses data silently") {
  CHECK(Value(3).as<double>() == 3);
  CHECK(Value(3.0).as<int>() == 3);
  CHECK(error_of([] { Value(3.5).as<int>(); }) == has("SignatureMismatch"));
  CHECK(error_of([] { Value(300).as<std::uint8_t>(); }) == has("u8"));
  CHECK(error_of([] { Value((1L << 53) + 1).as<double>(); }) == has("SignatureMismatch"));
  CHECK(error_of([] { Value(INT64_MAX).as<double>(); }) == has("SignatureMismatch"));
  CHECK(error_of([] { Value(1e300).as<float>(); }) == has("f32"));
  CHECK(error_of([] { Value(true).as<int>(); }) == has("got bool"));
  CHECK(Value(UINT64_MAX).as<std::uint64_t>() == UINT64_MAX);
  CHECK(error_of([] { Value(UINT64_MAX).as<Index>(); }) == has("past 64 bits"));
  CHECK(Value(BigInt("-5")) == Value(-5));
  CHECK(error_of([] { to_value(BigInt("1e5")); }) == has("NotData"));
}

TEST_CASE("standard containers convert both ways") {
  using Nested = std::map<std::string, std::vector<std::tuple<int, std::optional<double>>>>;
  const Nested nested{{"a", {{1, 2.5}, {2, std::nullopt}}}};
  CHECK(to_json(to_value(nested)) == R"({"a": [[1, 2.5], [2, null]]})");
  CHECK((to_value(nested).as<Nested>() == nested));
}

TEST_CASE("a dict keeps its order, and tells int keys from str keys, at any size") {
  Dict dict;
  for (int key = 100; key > 0; --key) {
    dict.set(key, key);
    dict.set(std::to_string(key), -key);
  }
  CHECK_FALSE(dict.set(7, "replaced"));
  CHECK(dict.size() == 200);
  CHECK(dict.begin()->second == Value(100));
  CHECK(dict.at(7) == Value("replaced"));
  CHECK(dict.at("7") == Value(-7));
  CHECK(error_of([&] { dict.at("none"); }) == has("no key \"none\""));
}

TEST_CASE("JSON keeps ints and floats apart, and refuses what a value can't hold") {
  CHECK(to_json(json(R"([1, 1.0, 1e-4, "é\n", null, {"b": true, "a": []}])")) ==
        R"([1, 1.0, 0.0001, "é\n", null, {"b": true, "a": []}])");
  CHECK(to_json(Tensor::of<float>({0.1F, NAN, -INFINITY, 2}, {2, 2})) ==
        R"([[0.1, "NaN"], ["-Infinity", 2.0]])");
  CHECK(to_json(json("[18446744073709551615, -99999999999999999999]")) ==
        "[18446744073709551615, -99999999999999999999]");
  CHECK(error_of([] { parse_json(R"({"a": 1, "a": 2})"); }) == has("twice"));
  CHECK(error_of([] { parse_json(std::string(100'000, '[')); }) == has("LimitExceeded"));
}

TEST_SUITE_END();
}  // namespace callsign::test
