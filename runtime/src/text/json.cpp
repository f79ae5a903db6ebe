#include "text/json.hpp"

#include "bounds.hpp"
#include "elements.hpp"
#include "os/descriptor.hpp"
#include "text/digest.hpp"

#include <callsign/table.hpp>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <cmath>

namespace callsign {
namespace {

/// Builds a value from the parser's events, with no document in between.
class Builder final : public nlohmann::json_sax<nlohmann::json> {
 public:
  explicit Builder(std::size_t max_depth) : max_depth_(max_depth) {}

  bool null() override { return add({}); }
  bool boolean(bool flag) override { return add(flag); }
  bool number_integer(std::int64_t number) override { return add(number); }
  bool number_unsigned(std::uint64_t number) override { return add(number); }
  bool string(std::string& text) override { return add(std::move(text)); }
  bool binary(binary_t& /*bytes*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(Dict()); }
  bool start_array(std::size_t /*size*/) override { return open(List()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool number_float(double number, const std::string& text) override {
    return text.find_first_of(".eE") == std::string::npos ? add(BigInt(text)) : add(number);
  }

  bool key(std::string& text) override {
    open_.back().key = std::move(text);
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    const std::string_view message = error.what();
    problem = message.substr(message.find(' ') + 1);
    return false;
  }

  Value result;
  std::string problem;

 private:
  struct Container {
    Value value;
    std::string key;
  };

  bool add(Value value) {
    if (open_.empty()) {
      result = std::move(value);
    } else if (List* list = open_.back().value.items()) {
      list->push_back(std::move(value));
    } else if (!open_.back().value.get_if<Dict>()->set(open_.back().key, std::move(value))) {
      throw NotData(fmt::format("the key \"{}\" appears twice", open_.back().key));
    }
    return true;
  }

  bool open(Value container) {
    if (open_.size() >= max_depth_) {
      throw LimitExceeded(fmt::format("JSON is nested deeper than {} levels", max_depth_));
    }
    open_.push_back({std::move(container), ""});
    return true;
  }

  bool close() {
    Value finished = std::move(open_.back().value);
    open_.pop_back();
    return add(std::move(finished));
  }

  std::size_t max_depth_;
  std::vector<Container> open_;
};

std::string quoted(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

template <class T>
std::string number_text(T number) {
  if constexpr (detail::Complex<T>) {
    return fmt::format("[{}, {}]", number_text(number.real()), number_text(number.imag()));
  } else if constexpr (std::is_integral_v<T>) {
    return fmt::format("{}", number);
  } else if constexpr (!std::is_floating_point_v<T>) {
    return number_text(static_cast<float>(number));
  } else if (std::isnan(number)) {
    return "\"NaN\"";
  } else if (std::isinf(number)) {
    return number > 0 ? "\"Infinity\"" : "\"-Infinity\"";
  } else {
    const std::string text = fmt::format("{}", number);
    return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
  }
}

template <class T>
void write_elements(const T*& next, std::span<const Index> shape, std::string& out) {
  if (shape.empty()) {
    out += number_text(*next++);
    return;
  }
  out += '[';
  for (Index position = 0; position < shape[0]; ++position) {
    out += position == 0 ? "" : ", ";
    write_elements(next, shape.subspan(1), out);
  }
  out += ']';
}

Dict by_column(const Table& table) {
  Dict columns;
  for (const std::vector<Column>* part : {&table.index(), &table.columns()}) {
    for (const Column& column : *part) {
      List items;
      for (Index row = 0; row < column.size(); ++row) {
        items.push_back(column.at(row));
      }
      std::string name = column.name();
      while (columns.find(name) != nullptr) {
        name += '~';
      }
      columns.set(name, std::move(items));
    }
  }
  return columns;
}

void write(const Value& value, std::string& out) {
  const char* separator = "";
  if (const List* items = value.items()) {
    out += '[';
    for (const Value& item : *items) {
      out += std::exchange(separator, ", ");
      write(item, out);
    }
    out += ']';
  } else if (const auto* dict = value.get_if<Dict>()) {
    out += '{';
    for (const auto& [key, item] : *dict) {
      const auto* name = std::get_if<std::string>(&key);
      out += std::exchange(separator, ", ");
      out += quoted(name != nullptr ? *name : detail::quote_key(key)) + ": ";
      write(item, out);
    }
    out += '}';
  } else if (value.content_of(Table::tag) != nullptr) {
    write(by_column(Table(value)), out);
  } else if (const auto* tagged = value.get_if<Tagged>()) {
    write(tagged->content(), out);
  } else if (const auto* empty = value.get_if<Tensor>(); empty != nullptr && empty->size() == 0) {
    out += "[]";  // Ignore the shape, which could ask for any number of empty rows.
  } else if (const auto* tensor = value.get_if<Tensor>()) {
    with_element_type(tensor->dtype(), [&]<class T>(T /*tag*/) {
      const auto* next = static_cast<const T*>(tensor->data());
      write_elements(next, tensor->shape(), out);
    });
  } else if (const auto* text = value.get_if<std::string>()) {
    out += quoted(*text);
  } else if (const auto* bytes = value.get_if<Bytes>()) {
    out += quoted(to_hex(os::as_text(*bytes)));
  } else if (const auto* big = value.get_if<BigInt>()) {
    out += big->decimal();
  } else if (const auto* real = value.get_if<double>()) {
    out += number_text(*real);
  } else if (const auto* integer = value.get_if<std::int64_t>()) {
    out += number_text(*integer);
  } else {
    out += value.is_none() ? "null" : number_text(value.as<bool>());
  }
}

}  // namespace

std::optional<Value> parse_json(std::string_view text, std::string* problem,
                                std::size_t max_depth) {
  Builder builder(max_depth);
  if (nlohmann::json::sax_parse(text, &builder)) {
    return std::move(builder.result);
  }
  if (problem != nullptr) {
    *problem = builder.problem;
  }
  return std::nullopt;
}

std::string to_json(const Value& value) {
  std::string out;
  write(value, out);
  return out;
}

}  // namespace callsign
