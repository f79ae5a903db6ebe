#include "rows/rows.hpp"
#include "signature/check.hpp"
#include "support/checks.hpp"

namespace callsign::test {
namespace {

constexpr const char* usual_form =
    "f(name: str, learning_rate: float, steps: int = 1, on: bool? = none) -> none";

/// A line for each row: its arguments, or its problem.
std::string rows_of(const std::string& text, const std::string& name = "rows.csv",
                    char decimal_mark = 0, const char* form = usual_form,
                    const std::string& encoding = "") {
  const Folder folder;
  const Signature signature = parse_signature(form);
  std::string lines;
  const std::string error = error_of([&] {
    cli::read_rows(
        {.path = folder.write(name, text),
         .signature = signature,
         .decimal_mark = decimal_mark,
         .encoding = encoding},
        [&](const cli::CallRow& row) {
          Dict keywords;
          for (const Keyword& given : row.arguments.keywords) {
            keywords.set(given.name, given.value);
          }
          lines += (row.problem.empty()
                        ? to_json(arrange_arguments(signature, row.arguments.positional, keywords))
                        : row.problem) +
                   "\n";
        });
  });
  return error == "no error" ? lines : error;
}

std::string rows_in(const std::string& encoding, const std::string& text) {
  return rows_of(text, "rows.csv", 0, usual_form, encoding);
}

}  // namespace

TEST_SUITE_BEGIN("files");

TEST_CASE("a table reads the same however it was saved") {
  const std::string expected = "[\"é, \\\"x\\\"\", 0.5, 2000, true]\n[\"007\", 1.25, 1, null]\n";
  const std::string clean =
      "name,learning_rate,steps,on\n\"é, \"\"x\"\"\",0.5,2000,true\n007,1.25,,\n";
  const std::string latin =
      "name\tlearning_rate\tsteps\ton\r\n\xe9, \"x\"\t0.5\t2000\tTRUE\r\n007\t1.25\r\n";
  CHECK(rows_of(clean) == expected);
  CHECK(rows_of("\xef\xbb\xbf" + clean) == expected);
  CHECK(rows_in("CP1252", latin) == expected);
  CHECK(rows_in("utf-16", "\xff\xfe" + utf16(latin, false)) == expected);
  CHECK(rows_in("UTF-16BE", utf16(latin, true)) == expected);
  CHECK(rows_of("sep=;\rName;Learning Rate;STEPS;On\ré, \"x\";0,5;2.000;Yes\r;;;\r007;1,250;;") ==
        expected);
  CHECK(rows_of("Runs, by name\nname\n\nid, on, Learning-Rate , name, steps,\n1, 1, .5, \"é, "
                "\"\"x\"\"\", \"2,000\",\n\n2, , 1.25E+0, 007, ,\n") == expected);
  CHECK(rows_of("{\"name\": \"é, \\\"x\\\"\", \"Learning Rate\": 0.5, \"steps\": 2000, \"on\": "
                "true}\r\n\r\n[\"007\", 1.25]",
                "rows.jsonl") == expected);
}

TEST_CASE("no encoding is guessed") {
  const std::string cyrillic = "name,learning_rate\ra,1\r\xcf\xf0\xe8\xe2\xe5\xf2,2\r";
  CHECK(rows_of(cyrillic) == has("BadFile", "rows.csv:3", "not text in UTF-8", "--encoding"));
  CHECK(rows_in("cp1251", cyrillic) == has("[\"Привет\", 2.0"));
  CHECK(rows_in("ascii", cyrillic) == has("BadFile", "rows.csv:3", "not text in ascii"));
  CHECK(rows_in("russian", cyrillic) == has("BadOption", "no encoding 'russian'"));
  for (const char* mark : {"", "\xff\xfe"}) {
    CHECK(rows_of(mark + utf16("name,learning_rate\na,1\n", false)) ==
          has("BadFile", "rows.csv:1", "--encoding UTF-16"));
  }
}

TEST_CASE("a number that could be two is an error with its row and column") {
  CHECK(rows_of("name;learning_rate\na;1.234\nb;2") ==
        has("line 2, column 2 (learning_rate): 1.234 could be 1.234 or 1234", "--decimal",
            "[\"b\", 2.0"));
  CHECK(rows_of("name,learning_rate\na,\"1,234\"") == has("could be 1234 or 1.234"));
  CHECK(rows_of("name;learning_rate\na;1.234\nb;0.5\nc;0,5") == has("could be"));
  CHECK(rows_of("name;learning_rate\na;1.234\nb;0.5") == has("[\"a\", 1.234,"));
  CHECK(rows_of("name;learning_rate\na;1.234", "rows.csv", ',') == has("[\"a\", 1234.0,"));
  CHECK(rows_of("x\n1,5\n-1 234,5\n", "rows.csv", 0, "f(x: float) -> none") ==
        "[1.5]\n[-1234.5]\n");
}

TEST_CASE("NaN and Infinity are read as Python writes them in JSON") {
  CHECK(rows_of(R"({"name": "a \" NaN", "learning_rate": -Infinity})", "rows.jsonl") ==
        R"(["a \" NaN", "-Infinity", 1, null])"
        "\n");
}

TEST_CASE("nothing that is in doubt is read silently") {
  const auto untyped = [](const std::string& text, const char* name = "rows.csv") {
    return rows_of(text, name, 0, "f(x) -> none");
  };
  CHECK(rows_of("name;learning_rate;steps\na;1;25,000\n") ==
        has("column 3", "could be 25000 or 25.000"));
  CHECK(rows_of("name,learning_rate,steps\na,1.125,1.000.000\n") ==
        "[\"a\", 1.125, 1000000, null]\n");
  CHECK(rows_of("name,learning_rate,\na,0,5\n") == has("column 3: the header has only 2"));
  CHECK(rows_of("name,learning_rate,steps\na,0.5,1\nb,0.2") ==
        has("line 3, column 3", "cut short"));
  CHECK(rows_of("name,learning_rate\nJos\xc3\xa9,1\nZo\xc3") ==
        has("BadFile", "rows.csv:3", "UTF-8"));
  CHECK(untyped("x\n192.168.100.200\n1.125\n\"\"\n007\n") ==
        "[\"192.168.100.200\"]\n[1.125]\n[null]\n[\"007\"]\n");
  CHECK(untyped("X, sweep 3\nx\n0,5\n") == "[0.5]\n");
  CHECK(untyped("X:,title\nid,X\n1,2\n") == has("BadFile", "could each be the header"));
  CHECK(untyped(R"([{"x": 1}])", "rows.jsonl") == "[{\"x\": 1}]\n");
  CHECK(untyped("[\n 1,\n {\"x\": 2}\n]", "rows.json") == "[1]\n[2]\n");
}

TEST_CASE("an untyped cell follows the type of its parameter's default") {
  const auto cells = [](const std::string& rows) {
    return rows_of("on;count;rate;name\n" + rows, "rows.csv", 0,
                   "f(on = true, count = 1, rate = 0.5, name = \"a\") -> none");
  };
  CHECK(cells("False;007;2;12\nFALSE;1 000;0,25;true\nno;0,5;1e-3;007\n;;;b\n") ==
        "[false, 7, 2.0, \"12\"]\n[false, 1000, 0.25, \"true\"]\n[false, 0.5, 0.001, \"007\"]\n"
        "[true, 1, 0.5, \"b\"]\n");
  CHECK(cells("off;1;1;a\n") == has("line 2, column 1", "expected a bool, as its default is"));
  CHECK(cells("1;None;1;a\n") == has("line 2, column 2", "expected a number", "write \"None\""));
  CHECK(cells(R"(null;"""all""";[1];a)"
              "\n") == "[null, \"all\", [1], \"a\"]\n");
}

TEST_CASE("a broken JSON array is one error with its line, and gives no row") {
  const auto rows = [](const std::string& text, const char* name) {
    return rows_of(text, name, 0, "f(a, b = 0) -> none");
  };
  for (const char* name : {"rows.json", "rows.jsonl"}) {
    const std::string problem = rows("[\n {\"a\": [NaN,\n [1, 2],\n [3, 4]\n ]},\n]\n", name);
    CHECK(problem.starts_with("BadFile"));
    CHECK(problem == has("is not JSON", "line 6"));
    CHECK(rows("[\n [1, 2],\n [3]\n]\n", name) == "[1, 2]\n[3, 0]\n");
    CHECK(rows("[1, 2]\n[3]\n", name) == "[1, 2]\n[3, 0]\n");
  }
  CHECK(rows("[[1, 2],\n[3, 4]\n", "rows.json").starts_with("BadFile"));
}

TEST_CASE("a bad row costs only itself") {
  CHECK(rows_of("name,learning_rate\n\"a\nb\",fast\n\"c,1\nd,0,5\ne,\nf,1") ==
        has("line 2, column 2 (learning_rate)", "got str \"fast\"",
            "line 4: a cell starts with a quote", "line 5, column 3: the header has only 2",
            "line 6, column 2 (learning_rate): it is empty", "[\"f\", 1.0, 1, null]"));
  CHECK(rows_of("{\"name\": \n[\"b\", 2]", "rows.jsonl") ==
        has("line 1: it is not JSON", "[\"b\", 2,"));
}

TEST_CASE("a header that can't be used is refused before any row") {
  CHECK(rows_of("") == has("BadFile", "empty"));
  CHECK(rows_of("a,0.5\nb,1") == has("BadFile", "no row is a header"));
  CHECK(rows_of("name,steps\na,1") == has("BadFile", "rows.csv:1", "no column learning_rate"));
  CHECK(rows_of("name,learning_rate,stpes\na,1,2") == has("BadFile", "did you mean steps"));
  CHECK(rows_of("name,learning_rate,Name\na,1,b") == has("BadFile", "more than once"));
  CHECK(rows_of("PK\3\4") == has("BadFile", "workbook"));
}

TEST_SUITE_END();
}  // namespace callsign::test
