#include "signature/check.hpp"
#include "support/checks.hpp"
#include "wire/value_codec.hpp"

#include <callsign/table.hpp>

namespace callsign::test {
namespace {

Table people() {
  return {{"name", std::vector<std::optional<std::string>>{"Ada", std::nullopt, "Émile"}},
          {"age", {36.0, 2.5, 61.0}},
          {"adult", {true, false, true}}};
}

/// The error of a table whose column of strings has this part changed.
std::string error_with(const char* part, const Value& changed) {
  Dict parts = people().column("name").parts();
  parts.set(part, changed);
  try {
    const Table table(Value(Tagged("table", Dict{{"rows", 3}, {"columns", List{parts}}})));
  } catch (const NotData& error) {
    return error.what();
  }
  return "";
}

std::string mismatch_for(const std::string& type) {
  List arguments{Value(people())};
  try {
    check_arguments(parse_signature("f(x: " + type + ") -> none"), arguments);
  } catch (const SignatureMismatch& error) {
    return error.what();
  }
  return "";
}

TEST_SUITE("runtime") {
  TEST_CASE("a table is read by column after it has travelled") {
    const Table table(wire::decode_value(wire::encode_value(people())));
    CHECK(table.rows() == 3);
    CHECK(table.column("name").text(2) == "Émile");
    CHECK(table.column("name").is_null(1));
    CHECK(table.column("age").values<double>()(1) == 2.5);
    CHECK(table.column("adult").at(1) == Value(false));
    CHECK_THROWS_AS(table.column("age").values<float>(), SignatureMismatch);
    CHECK_THROWS_AS(table.column("height"), SignatureMismatch);
    CHECK_THROWS_AS(people().set("short", {1, 2}), SignatureMismatch);
  }

  TEST_CASE("a damaged table is refused") {
    CHECK(error_with("name", "other").empty());
    for (const Shape& offsets : {Shape{0, 3, 2, 9}, Shape{0, 3, 3, 10}, Shape{-1, 3, 3, 9}}) {
      CHECK(error_with("offsets", Tensor::of(offsets)).find("offsets") != std::string::npos);
    }
    CHECK(!error_with("valid", Tensor::zeros(DType::u8, {0})).empty());
    CHECK(!error_with("length", 4).empty());
    CHECK(!error_with("format", "+ud:0").empty());
    CHECK(!error_with("dictionary", people().column("age").parts()).empty());
  }

  TEST_CASE("a signature checks the columns that it names") {
    CHECK(mismatch_for("table").empty());
    CHECK(mismatch_for("table[name: str?, age: f64]").empty());
    CHECK(mismatch_for("table[name: str]").find("no value in row 1") != std::string::npos);
    CHECK(mismatch_for("table[age: i64]").find("holds f64, not i64") != std::string::npos);
    CHECK(mismatch_for("table[ages: f64]").find("no column ages") != std::string::npos);
  }
}

}  // namespace
}  // namespace callsign::test
