#include "commands/commands.hpp"
#include "files/reference.hpp"
#include "files/tree.hpp"
#include "terminal/table.hpp"
#include "text/json.hpp"
#include "text/wording.hpp"

#include <callsign/files.hpp>

#include <fmt/core.h>

#include <algorithm>

namespace callsign::cli {
namespace {

/// A file's entries, both as rows and as JSON.
class Listing {
 public:
  /// Returns the bytes of the tensors in `value`.
  std::uint64_t add(const Value& value, const std::string& label, const std::string& path,
                    std::size_t depth) {
    const std::size_t position = rows.size();
    rows.push_back({std::string(2 * depth, ' ') + label, value.describe(), "", ""});
    Dict entry{{"path", path}};
    std::uint64_t bytes = 0;
    bool is_leaf = true;
    const auto add_child = [&](const Key& key, const Value& child) {
      bytes += add(child, files::child_path("", key), files::child_path(path, key), depth + 1);
      is_leaf = false;
    };
    if (const auto* dict = value.get_if<Dict>()) {
      for (const auto& [key, child] : *dict) {
        add_child(key, child);
      }
    } else if (const List* items = value.items(); items != nullptr && !is_flat(*items)) {
      for (const Value& child : *items) {
        add_child(&child - items->data(), child);
      }
    } else if (const auto* tagged = value.get_if<Tagged>();
               tagged != nullptr && tagged->content().kind() == Value::Kind::dict) {
      for (const auto& [key, child] : *tagged->content().get_if<Dict>()) {
        add_child(key, child);
      }
    } else if (const auto* tensor = value.get_if<Tensor>()) {
      bytes = tensor->byte_size();
      entry = {{"path", path},
               {"dtype", dtype_name(tensor->dtype())},
               {"shape", to_value(tensor->shape())},
               {"bytes", bytes}};
      ++tensors;
    } else {
      rows[position][3] = cell(value);
      entry.set("value", value);
    }
    rows[position][2] =
        bytes > 0 || value.kind() == Value::Kind::tensor ? describe_bytes(bytes) : "";
    if (is_leaf) {
      entry.set("type", value.describe());
      leaves.emplace_back(std::move(entry));
    }
    return bytes;
  }

  std::vector<Row> rows{{"entry", "type", "size", "value"}};
  List leaves;
  std::size_t tensors = 0;

 private:
  /// A list of plain values takes one row, however long it is.
  static bool is_flat(const List& items) {
    return std::ranges::all_of(items, [](const Value& item) {
      return item.kind() < Value::Kind::tensor || item.kind() == Value::Kind::big_integer;
    });
  }
};

class InspectCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.describe(
        "Print the tree of a safetensors, .npy or .npz file, without reading its tensors.",
        "callsign inspect model.safetensors");
    flags.text("FILE", "", path_, "The file");
    flags.flag("--verify", verify_, "Also read every tensor, and compare it with its checksum");
    flags.flag("--json", json_, "Print JSON");
  }

  int run() override {
    Listing listing;
    const std::uint64_t bytes =
        listing.add(verify_ ? load(path_, {.mmap = true}) : files::load_outline(path_),
                    std::filesystem::path(path_).filename(), "", 0);
    if (json_) {
      print_line(to_json(listing.leaves));
    } else {
      print_table(listing.rows);
      print_line(
          fmt::format("\n{}, {}", counted(listing.tensors, "tensor"), describe_bytes(bytes)));
    }
    return exit_success;
  }

 private:
  std::string path_;
  bool verify_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> inspect_command() { return std::make_unique<InspectCommand>(); }

}  // namespace callsign::cli
