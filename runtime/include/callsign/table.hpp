// A table, as pandas, pyarrow and Polars send one. Modules and drivers that use it include this.
#pragma once

#include <callsign/column.hpp>

namespace callsign {

/// Named columns of equal length. Copies share their memory.
class Table {
 public:
  static constexpr const char* tag = "table";

  Table() = default;
  Table(std::initializer_list<std::pair<std::string, Column>> columns) {
    for (const auto& [name, column] : columns) {
      set(name, column);
    }
  }
  /// Checks the whole table. Throws NotData if it is damaged.
  explicit Table(const Value& value) {
    const Value* content = value.content_of(tag);
    if (content == nullptr) {
      detail::refuse_conversion(tag, value);
    }
    try {
      rest_ = detail::exactly<Dict>(*content, "dict");
      rows_ = rest_.at("rows").as<Index>();
      if (rows_ < 0) {
        throw SignatureMismatch("it has fewer than 0 rows");
      }
      columns_ = read_columns(rest_.at("columns"));
      index_ =
          rest_.find("index") != nullptr ? read_columns(rest_.at("index")) : std::vector<Column>();
    } catch (const SignatureMismatch& error) {
      throw NotData(std::string("a table is damaged: ") + error.what());
    }
  }

  Index rows() const { return rows_; }
  const std::vector<Column>& columns() const { return columns_; }
  /// The levels of a pandas index, unless it is a plain range.
  const std::vector<Column>& index() const { return index_; }

  /// The first column of that name, or else such a level of the index. Null if there is none.
  const Column* find(std::string_view name) const {
    for (const std::vector<Column>* columns : {&columns_, &index_}) {
      for (const Column& column : *columns) {
        if (column.name() == name) {
          return &column;
        }
      }
    }
    return nullptr;
  }

  /// Throws SignatureMismatch if there is none.
  const Column& column(std::string_view name) const {
    const Column* found = find(name);
    if (found == nullptr) {
      throw SignatureMismatch("the table has no column " + std::string(name));
    }
    return *found;
  }

  /// Replaces the column of that name, or else adds it at the end.
  void set(const std::string& name, const Column& column) {
    if (column.size() != rows_ && !(columns_.empty() && rest_.empty())) {
      throw SignatureMismatch("column " + name + " has " + std::to_string(column.size()) +
                              " rows, and its table has " + std::to_string(rows_));
    }
    rows_ = column.size();
    Dict parts = column.parts();
    parts.set("name", name);
    const Column named(Value(std::move(parts)));
    for (Column& present : columns_) {
      if (present.name() == name) {
        present = named;
        return;
      }
    }
    columns_.push_back(named);
  }

  operator Value() const {
    List columns;
    for (const Column& column : columns_) {
      columns.emplace_back(column.parts());
    }
    Dict content = rest_;
    content.set("rows", rows_);
    content.set("columns", std::move(columns));
    return Tagged(tag, std::move(content));
  }

 private:
  std::vector<Column> read_columns(const Value& listed) const {
    std::vector<Column> columns;
    for (const Value& parts : detail::exactly<List>(listed, "list")) {
      if (columns.emplace_back(parts).size() != rows_) {
        throw SignatureMismatch("its columns differ in length");
      }
    }
    return columns;
  }

  Index rows_ = 0;
  std::vector<Column> columns_;
  std::vector<Column> index_;
  /// The table as it came, with what only its library needs.
  Dict rest_;
};

template <>
struct detail::Native<Table> : NativeOf<NativeType::Kind::table> {};
template <>
struct detail::Convert<Table> {
  static Table from(const Value& value) { return Table(value); }
  static Value to(const Table& table) { return table; }
};

}  // namespace callsign
