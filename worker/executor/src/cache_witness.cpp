#include "cache_witness.hpp"

#include "value_summary.hpp"

namespace callsign::worker {
namespace {

bool may_hold_path(const Type& type) {
  using Kind = Type::Kind;
  const bool is_container =
      type.kind == Kind::list || type.kind == Kind::tuple || type.kind == Kind::dict;
  return type.kind == Kind::any || type.kind == Kind::tagged ||
         (type.kind == Kind::record && type.open) || (is_container && type.items.empty()) ||
         std::ranges::any_of(type.items, may_hold_path);
}

}  // namespace

Value probe_paths(const CatalogEntry& entry, const Value& arguments, PathDigester& digester) {
  std::set<std::string> paths;
  for (const Value& path : arguments.as<List>()) {
    paths.emplace(os::as_text(path.as<Bytes>()));
  }
  if (!paths.empty() && std::ranges::none_of(entry.signature.parameters, [](const Parameter& each) {
        return may_hold_path(each.whole_type());
      })) {
    throw SignatureMismatch(entry.signature.text() + "\n  it takes no path");
  }
  return digester.digest(paths, entry.default_paths).contents;
}

CacheWitness::CacheWitness(const CatalogEntry& entry, const Value& arguments,
                           PathDigester& digester)
    : entry_(entry), digester_(digester) {
  add_paths_in(arguments, paths_);
  before_ = look();
}

std::uint64_t CacheWitness::testify() {
  return before_ && before_ == look() ? entry_.result_keys.witness(before_->contents) : 0;
}

std::optional<PathDigester::Digests> CacheWitness::look() {
  try {
    return digester_.digest(paths_, entry_.default_paths);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace callsign::worker
