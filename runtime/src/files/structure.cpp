#include "files/structure.hpp"

#include "files/tree.hpp"
#include "text/wording.hpp"

#include <fmt/core.h>

namespace callsign::files {
namespace {

using Kind = Value::Kind;

bool is_number(const Value& value) {
  return value.kind() == Kind::integer || value.kind() == Kind::real ||
         value.kind() == Kind::big_integer;
}

bool is_plain(const Value& value) { return value.kind() < Kind::tensor || is_number(value); }

bool has_rank_zero(const Value& value) {
  const auto* tensor = value.get_if<Tensor>();
  return tensor != nullptr && tensor->rank() == 0;
}

/// A fresh template holds 0 or none where a trained state has a loss or a step, perhaps as a rank-0
/// tensor, so all of these match each other.
bool leaves_match(const Value& found, const Value& like) {
  if ((has_rank_zero(found) && (is_number(like) || like.is_none())) ||
      (is_number(found) && has_rank_zero(like))) {
    return true;
  }
  if (found.kind() == Kind::tagged && like.is_none()) {
    return true;
  }
  if (!is_plain(found) || !is_plain(like)) {
    return found.describe() == like.describe();
  }
  return found.kind() == like.kind() || found.is_none() || like.is_none() ||
         (is_number(found) && is_number(like));
}

/// An empty dict or list in a template, such as a new optimizer's state or loss history.
bool is_yet_to_be_filled(const Value& like, const Value& found) {
  const bool is_mapping = found.content_of("mapping") != nullptr && like.kind() == Kind::dict;
  return (like.kind() == found.kind() || is_mapping) &&
         (like == Value(Dict()) || like == Value(List()));
}

/// The entries of a list or a tuple, by position.
Dict numbered(const List& items) {
  Dict entries;
  for (const Value& item : items) {
    entries.set(static_cast<Index>(entries.size()), item);
  }
  return entries;
}

/// What must match inside a tagged value that is a container. Null for any other value.
const Value* fields_of(const Value& value) {
  const Value* model = value.content_of("model");
  return model != nullptr && model->kind() == Kind::dict ? model->get_if<Dict>()->find("fields")
                                                         : value.content_of("namespace");
}

class Matcher {
 public:
  Value match(const Value& found, const Value& like, const std::string& path) {
    if (is_yet_to_be_filled(like, found)) {
      return found;
    }
    if (found.kind() == Kind::dict && like.kind() == Kind::dict) {
      return match_entries(*found.get_if<Dict>(), *like.get_if<Dict>(), path);
    }
    if (const Value* fields = fields_of(found);
        fields != nullptr && found.describe() == like.describe() && fields_of(like) != nullptr) {
      // The value stays as it was found, since a tag's content has an order of its own.
      match(*fields, *fields_of(like), path);
      return found;
    }
    if (found.items() != nullptr && like.items() != nullptr) {
      List items;
      for (const Dict::Entry& entry :
           match_entries(numbered(*found.items()), numbered(*like.items()), path)) {
        items.push_back(entry.second);
      }
      return like.kind() == Kind::list ? Value(std::move(items)) : Value(Tuple{std::move(items)});
    }
    if (leaves_match(found, like)) {
      return found;
    }
    differences.push_back({Difference::Kind::reshaped, path, like.describe(), found.describe()});
    return like;
  }

  std::vector<Difference> differences;

 private:
  Dict match_entries(const Dict& found, const Dict& like, const std::string& path) {
    Dict result;
    for (const auto& [key, wanted] : like) {
      const Value* present = found.find(key);
      if (present == nullptr) {
        note_leaves(Difference::Kind::missing, wanted, child_path(path, key));
      }
      result.set(key, present != nullptr ? match(*present, wanted, child_path(path, key)) : wanted);
    }
    for (const auto& [key, surplus] : found) {
      if (like.find(key) == nullptr) {
        note_leaves(Difference::Kind::extra, surplus, child_path(path, key));
      }
    }
    return result;
  }

  void note_leaves(Difference::Kind kind, const Value& value, const std::string& path) {
    const Dict entries = value.items() != nullptr
                             ? numbered(*value.items())
                             : (value.kind() == Kind::dict ? value.as<Dict>() : Dict());
    for (const auto& [key, item] : entries) {
      note_leaves(kind, item, child_path(path, key));
    }
    if (entries.empty()) {
      const bool missing = kind == Difference::Kind::missing;
      differences.push_back(
          {kind, path, missing ? value.describe() : "", missing ? "" : value.describe()});
    }
  }
};

std::string describe(const Difference& difference) {
  const std::string path = difference.path.empty() ? "the whole value" : difference.path;
  switch (difference.kind) {
    case Difference::Kind::missing:
      return fmt::format("{}: missing; expected {}", path, difference.expected);
    case Difference::Kind::extra:
      return fmt::format("{}: extra; found {}", path, difference.found);
    default:
      return fmt::format("{}: expected {}, found {}", path, difference.expected, difference.found);
  }
}

}  // namespace

Matched match_structure(const Value& found, const Value& like) {
  Matcher matcher;
  Value value = matcher.match(found, like, "");
  return {std::move(value), std::move(matcher.differences)};
}

Value require_match(Matched matched, const std::string& subject) {
  if (matched.differences.empty()) {
    return std::move(matched.value);
  }
  std::string message = fmt::format("{} differs from the expected structure in {}:", subject,
                                    counted(matched.differences.size(), "place"));
  for (const Difference& difference : matched.differences) {
    message += "\n  " + describe(difference);
  }
  throw StructureMismatch(message);
}

}  // namespace callsign::files
