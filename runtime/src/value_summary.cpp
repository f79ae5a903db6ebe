#include "value_summary.hpp"

#include "text/digest.hpp"

#include <bit>

namespace callsign {
namespace {

const ValueSummary* summary_behind(const Value& value) {
  const auto* ref = value.get_if<Ref>();
  const auto* summarized =
      ref != nullptr ? dynamic_cast<const SummarizedValue*>(detail::RefAccess::referent(*ref).get())
                     : nullptr;
  return summarized != nullptr ? &summarized->summary : nullptr;
}

class Summarizer {
 public:
  std::optional<ValueSummary> run(const Value& value) {
    add(value, false);
    add_paths_in(value, summary_.paths);
    summary_.digest = checksum_.hex();
    return is_whole_ ? std::optional(std::move(summary_)) : std::nullopt;
  }

 private:
  void add(const Value& value, bool is_in_estimator) {
    constexpr std::string_view function_mark = "function:";
    checksum_.add_number(static_cast<std::uint64_t>(value.kind()));
    if (const auto* flag = value.get_if<bool>()) {
      checksum_.add_number(*flag ? 1 : 0);
    } else if (const auto* integer = value.get_if<std::int64_t>()) {
      checksum_.add_number(static_cast<std::uint64_t>(*integer));
    } else if (const auto* real = value.get_if<double>()) {
      checksum_.add_number(std::bit_cast<std::uint64_t>(*real));
    } else if (const auto* text = value.get_if<std::string>()) {
      checksum_.add_text(*text);
      if (is_in_estimator && text->starts_with(function_mark)) {
        summary_.functions.insert(text->substr(function_mark.size()));
      }
    } else if (const auto* bytes = value.get_if<Bytes>()) {
      checksum_.add_text(os::as_text(*bytes));
    } else if (const auto* big = value.get_if<BigInt>()) {
      checksum_.add_text(big->decimal());
    } else if (const auto* tensor = value.get_if<Tensor>()) {
      checksum_.add_text(tensor->describe());
      checksum_.add_text({static_cast<const char*>(tensor->data()), tensor->byte_size()});
    } else if (!value.is_none()) {
      add_parts(value, is_in_estimator);
    }
  }

  void add_parts(const Value& value, bool is_in_estimator) {
    if (const List* items = value.items()) {
      checksum_.add_number(items->size());
      for (const Value& item : *items) {
        add(item, is_in_estimator);
      }
    } else if (const auto* dict = value.get_if<Dict>()) {
      checksum_.add_number(dict->size());
      for (const auto& [key, item] : *dict) {
        add(detail::key_value(key), false);
        add(item, is_in_estimator);
      }
    } else if (const auto* tagged = value.get_if<Tagged>()) {
      checksum_.add_text(tagged->tag());
      add(tagged->content(), is_in_estimator || tagged->tag() == "estimator");
    } else if (const ValueSummary* known = summary_behind(value)) {
      checksum_.add_text(known->digest);
      summary_.include(*known);
    } else {
      is_whole_ = false;
    }
  }

  WideChecksum checksum_;
  ValueSummary summary_;
  bool is_whole_ = true;
};

}  // namespace

void ValueSummary::include(const ValueSummary& other) {
  paths.insert(other.paths.begin(), other.paths.end());
  functions.insert(other.functions.begin(), other.functions.end());
}

std::optional<ValueSummary> summarize(const Value& value) {
  const ValueSummary* known = summary_behind(value);
  return known != nullptr ? *known : Summarizer().run(value);
}

void add_paths_in(const Value& value, std::set<std::string>& paths) {
  if (const Value* path = value.content_of("path")) {
    // A pure path is its flavour and its text.
    const Value& name =
        path->items() != nullptr && !path->items()->empty() ? path->items()->back() : *path;
    if (const auto* text = name.get_if<std::string>()) {
      paths.insert(*text);
    } else if (const auto* bytes = name.get_if<Bytes>()) {
      paths.emplace(os::as_text(*bytes));
    }
  } else if (const List* items = value.items()) {
    for (const Value& item : *items) {
      add_paths_in(item, paths);
    }
  } else if (const auto* dict = value.get_if<Dict>()) {
    for (const auto& [key, item] : *dict) {
      add_paths_in(item, paths);
    }
  } else if (const auto* tagged = value.get_if<Tagged>()) {
    add_paths_in(tagged->content(), paths);
  }
}

}  // namespace callsign
