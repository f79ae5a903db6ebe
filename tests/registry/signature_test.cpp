#include "signature/check.hpp"
#include "signature/from_text.hpp"
#include "signature/native_check.hpp"
#include "support/checks.hpp"

namespace callsign::test {
namespace {

Tensor f32(const Shape& shape) { return Tensor::zeros(DType::f32, shape); }
Tensor f64(const Shape& shape) { return Tensor::zeros(DType::f64, shape); }

std::string fingerprint(const char* text) { return parse_signature(text).fingerprint(); }

/// The arguments as they would be sent, or the error.
std::string outcome(const char* text, const List& positional, const Dict& keywords = {}) {
  List arguments;
  const std::string error = error_of([&] {
    const Signature signature = parse_signature(text);
    arguments = arrange_arguments(signature, positional, keywords);
    check_arguments(signature, arguments);
  });
  return error == "no error" ? to_json(arguments) : error;
}

template <class Result, class... Parameters>
std::string native(const char* text, Side side = Side::function) {
  return error_of([&] {
    check_native_types(parse_signature(text), detail::native_function<Result, Parameters...>, side);
  });
}

Value from_text(const std::string& type, const std::string& text) {
  const Signature signature = parse_signature("f(x: " + type + ") -> none");
  return value_from_text(signature, signature.parameters[0], text);
}

}  // namespace

TEST_SUITE_BEGIN("registry");

TEST_CASE("signatures print as they were written") {
  const auto survives = [](const std::string& text) {
    return parse_signature(text).text() == text;
  };
  CHECK(survives("stats.mean(x: f32[n]) -> f64"));
  CHECK(survives("linalg.matmul(a: T[m,k], b: T[k,n]) -> T[m,n] where T: f32 | f64"));
  CHECK(survives(
      "mlp.train@2(x: f32[n,d], y: i64[n], hidden: static int = 128, rate: float = 0.01) -> dict"));
  CHECK(
      survives("data.rows(path: str = \"a,b)\", limit: int? = none, as: static dtype = bf16) -> "
               "stream[f32[...]]"));
  CHECK(survives(
      "a-b(x: {w: f32[], names: list[str]}, t: tuple = [1, 2], top: float = inf) -> tuple[]"));
}

TEST_CASE("a fingerprint ignores spelling, and nothing else") {
  const std::string base =
      fingerprint("f(x: T[n], k: int = 1, r: float = 2) -> list where T: f32 | f64");
  CHECK(base == "91e0f98b0cc2b52fe56cb4c51cb6f989");
  CHECK(base ==
        fingerprint(" f( x :T[ n ],k: i64=1,\n r: f64 = 2.0, )->list[any] where T:f64|f32"));
  for (const char* other :
       {"f@2(x: T[n], k: int = 1, r: float = 2) -> list where T: f32 | f64",
        "f(x: T[n], k: int = 2, r: float = 2) -> list where T: f32 | f64",
        "f(y: T[n], k: int = 1, r: float = 2) -> list where T: f32 | f64",
        "f(x: T[n], k: static int = 1, r: float = 2) -> list where T: f32 | f64",
        "f(x: T[n], k: int = 1, r: float = 2) -> list where T: f32"}) {
    CHECK(base != fingerprint(other));
  }
}

TEST_CASE("a bad signature is refused with its place or its cause") {
  const auto refusal = [](const std::string& text) {
    return error_of([&] { parse_signature(text); });
  };
  CHECK(refusal("f(x: flaot) -> int") ==
        has("expected a type", "\n  f(x: flaot) -> int\n       ^"));
  CHECK(refusal("f(x: int)") == has("expected '->'"));
  CHECK(refusal("f(x: F32[n]) -> int") == has("F32 is not a type"));
  CHECK(refusal("f(x: int, x: int) -> int") == has("two parameters are named x"));
  CHECK(refusal("f(x: static float) -> int") == has("can't be static"));
  CHECK(refusal("f(x: int = 1.5) -> int") == has("the default of x: expected int, got float 1.5"));
  CHECK(refusal("f(x: stream[int]) -> int") == has("only a whole result"));
  CHECK(refusal("f(**a: int, b: int) -> int") == has("at its end"));
  CHECK(refusal("f(x: T[T]) -> int") == has("both as a dimension and as a dtype"));
  CHECK(refusal("f() -> int where T: f32") == has("no type uses it"));
  std::string deep = "f() -> ";
  for (int level = 0; level < 1000; ++level) {
    deep += "list[";
  }
  CHECK(refusal(deep) == has("nested deeper"));
}

TEST_CASE("a mismatch shows the signature, the argument, and expected beside actual") {
  CHECK(outcome("stats.mean(x: f32[n]) -> f64", {f64({3, 4})}) ==
        "SignatureMismatch: stats.mean(x: f32[n]) -> f64\n"
        "  argument x: expected f32[n], got f64[3,4]\n"
        "  convert it before the call, or register a version for f64");
  CHECK(outcome("f(x: dict[str,list[int]]) -> none", {json(R"({"a": [1, "b"]})")}) ==
        has(R"(argument x["a"][1]: expected int, got str "b")"));
  CHECK(outcome("f(x: {a: int}) -> none", {Dict()}) == has("no key \"a\""));
  CHECK(outcome("f(x: {a: int}) -> none", {Dict{{"a", 1}, {"b", 2}}}) == has("the key \"b\""));
  CHECK(outcome("f(x: tuple[int,int]) -> none", {Value(List{1})}) == has("got a list of 1"));
  CHECK(outcome("f(x: tuple[int, ...]) -> none", {Value(List{1, 2, "3"})}) ==
        has("f(x: tuple[int,...])", "x[2]: expected int"));
}

TEST_CASE("dimensions and dtype variables bind across arguments") {
  const char* matmul = "f(a: T[m,k], b: T[k,n]) -> T[m,n] where T: f32 | f64";
  CHECK(outcome(matmul, {f32({1, 2}), f32({2, 1})}) == "[[[0.0, 0.0]], [[0.0], [0.0]]]");
  CHECK(outcome(matmul, {f32({1, 2}), f32({3, 1})}) ==
        has("argument b: expected T[k,n] with T = f32, k = 2, got f32[3,1]"));
  CHECK(outcome(matmul, {f32({1, 2}), f64({2, 1})}) == has("argument b", "got f64[2,1]"));
  CHECK(outcome(matmul, {Tensor::zeros(DType::i32, {1, 1}), f32({1, 1})}) == has("argument a"));
  CHECK(outcome("f(by: T, x: T[n]) -> none", {2, f32({0})}) == "[2.0, []]");
  CHECK(outcome("f(x: f32[n], n: int) -> none", {f32({2}), 3}) == has("expected n = 2, got int 3"));
  CHECK(outcome("f(x: list[f32[n]]) -> none", {Value(List{f32({1}), f32({2})})}) ==
        has("x[1]", "n = 1"));
}

TEST_CASE("a result is checked against what the arguments bound") {
  const Signature signature = parse_signature("f(x: T[n]) -> T[n,2]");
  List arguments{f32({3})};
  const Bindings bindings = check_arguments(signature, arguments);
  const auto returning = [&](Value result) {
    return error_of([&] { check_result(signature, bindings, result); });
  };
  CHECK(returning(f32({3, 2})) == "no error");
  CHECK(returning(f32({4, 2})) == has("result: expected T[n,2] with T = f32, n = 3, got f32[4,2]"));
}

TEST_CASE("keywords and defaults fill the parameters") {
  const char* text = "f(a: int, rate: float = 1, c: str? = none) -> none";
  CHECK(outcome(text, {1}) == "[1, 1.0, null]");
  CHECK(outcome(text, {}, {{"c", "x"}, {"a", Tensor::of<int>({5}, {})}}) == R"([5, 1.0, "x"])");
  CHECK(outcome(text, {}) == has("argument a is missing"));
  CHECK(outcome(text, {1}, {{"rat", 2}}) == has("no parameter rat; did you mean rate?"));
  CHECK(outcome(text, {1}, {{"a", 2}}) == has("both by position and by name"));
  CHECK(outcome(text, {1, 2, "c", 4}) == has("expected 3 arguments, got 4"));
}

TEST_CASE("C++ types are checked against a signature") {
  using Vector = View<const float, 1>;
  CHECK(native<double, Vector>("f(x: f32[n]) -> f64") == "no error");
  CHECK(native<double, Vector>("f(x: f64[n]) -> f64") ==
        has("parameter x: the signature says f64[n], but the C++ type is f32[_]"));
  CHECK(native<double, Vector>("f(x: f32[n,m]) -> f64") == has("parameter x"));
  CHECK(native<double, Vector>("f(x: T[n]) -> f64") == has("parameter x"));
  CHECK(native<double, Shaped<const float, 3>>("f(x: f32[n]) -> f64") == has("parameter x"));
  CHECK(native<double, Shaped<const float, 3>>("f(x: f32[3]) -> f64") == "no error");
  CHECK(native<void, int>("f(x: int) -> none") == has("the C++ type is i32"));
  CHECK(native<void, Index>("f(x: int?) -> none") == has("parameter x"));
  CHECK(native<void, double>("f(x: any) -> none") == has("parameter x"));
  CHECK(native<std::string>("f() -> int") ==
        has("result: the signature says int, but the C++ type is str"));
  CHECK(native<void>("f(x: int = 1) -> none") == has("1 parameter", "has 0"));
  CHECK(native<void>("f(x: int = 1) -> none", Side::caller) == "no error");
  CHECK(native<double, int>("f(x: int) -> any", Side::caller) == "no error");
  CHECK(native<float>("f() -> float", Side::caller) == has("result"));
}

TEST_CASE("text is read as the parameter's type") {
  CHECK(from_text("str", "007") == Value("007"));
  CHECK(from_text("str?", "null") == Value());
  CHECK(from_text("any", "hello") == Value("hello"));
  CHECK(from_text("any", "[1]") == Value(List{1}));
  CHECK(from_text("float", ".5") == Value(0.5));
  CHECK(from_text("bool", "True") == Value(true));
  CHECK(from_text("f32[m,n]", "[[1], [2.5]]") == Value(Tensor::of<float>({1, 2.5}, {2, 1})));
  CHECK(from_text("T[n]", "[1, 2]") == Value(Tensor::of<Index>({1, 2})));
  CHECK(from_text("dict[int,u8[n]]", R"({"3": [4]})") ==
        Value(Dict{{3, Tensor::of<std::uint8_t>({4})}}));
  CHECK(error_of([] { from_text("u8[n]", "[256]"); }) == has("an array that holds 256"));
  CHECK(error_of([] { from_text("f32[m,n]", "[[1], [2, 3]]"); }) == has("lengths differ"));
  CHECK(error_of([] { from_text("any", "[1,"); }) == has("not valid JSON"));
}

TEST_SUITE_END();
}  // namespace callsign::test
