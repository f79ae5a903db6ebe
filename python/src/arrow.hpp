// Columns to and from Arrow's C data interface, which pyarrow, Polars and pandas all speak.
#pragma once

#include "bindings.hpp"

#include <callsign/table.hpp>

namespace callsign::python {

// The layouts of these two are fixed by Arrow's specification.
struct ArrowSchema {
  const char* format;
  const char* name;
  const char* metadata;
  std::int64_t flags;
  std::int64_t n_children;
  ArrowSchema** children;
  ArrowSchema* dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  std::int64_t length;
  std::int64_t null_count;
  std::int64_t offset;
  std::int64_t n_buffers;
  std::int64_t n_children;
  const void** buffers;
  ArrowArray** children;
  ArrowArray* dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

/// A row of a "vu" or "vz" array. A string of up to 12 bytes lies in it, from `prefix` on.
struct ArrowView {
  static constexpr std::int32_t max_inline = 12;

  std::int32_t length;
  std::array<char, 4> prefix;
  std::int32_t buffer;
  std::int32_t offset;
};

/// Takes the capsules of `__arrow_c_array__`, or with none for `array`, that of
/// `__arrow_c_stream__` for a stream of at most one batch. Returns a Column's parts, which hold
/// only the rows that the array has, even if it is a slice. Throws NotData.
Dict import_column(nb::handle schema, nb::handle array);

/// Returns the two capsules of `__arrow_c_array__`.
nb::tuple export_column(const Column& column);

/// Checks what Arrow's libraries trust and Column doesn't need: that text is UTF-8, and that no
/// extension type would have them unpickle or follow pointers. Throws NotData.
void require_safe_for_arrow(const Table& table);

}  // namespace callsign::python
