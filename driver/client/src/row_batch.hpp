#pragma once

#include "future_services.hpp"

#include <map>

namespace callsign::driver {

/// Rows of a map on their way between the program and the scheduler: their arguments until the loop
/// takes them, and then their outcomes until they are read. Thread-safe.
class RowBatch final : public RowGroup {
 public:
  /// The outcome of some rows in a row. It is either their results end to end, or their future.
  struct Piece {
    std::uint32_t rows = 0;
    wire::Payload results{};
    Duration time{0};
    std::shared_ptr<FutureState> future{};
  };

  /// Returns false if the batch is full or sealed.
  bool add(std::span<const std::byte> arguments);
  /// Gives the rows so far to the request that stands for them.
  void seal(TaskRequest& request);

  /// Returns the future of `news`, if there is one, for the caller to settle.
  std::shared_ptr<FutureState> publish(std::uint32_t first, Piece piece);
  /// Has no rows if the one at `first` has not ended.
  Piece take(std::uint32_t first);
  bool has_ended();
  /// A future that settles with the next piece. Null if there is nothing to wait for: the piece at
  /// `first` is here, or all rows have ended.
  std::shared_ptr<FutureState> news(std::optional<std::uint32_t> first,
                                    const std::shared_ptr<detail::FutureServices>& services);

 private:
  std::mutex mutex_;
  std::vector<std::byte> arguments_;
  std::uint32_t rows_ = 0;
  std::uint32_t ended_rows_ = 0;
  bool is_sealed_ = false;
  std::map<std::uint32_t, Piece> pieces_;
  std::shared_ptr<FutureState> news_;
};

}  // namespace callsign::driver
