#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/features/dates.h"
#include "data/features/time_steps.h"

namespace holdfast {

/// The columns of `data.window.order_by`, read as a time for each row. Several columns make one
/// time if they are a date, or a year, a month and perhaps a day, and then a clock or an hour, a
/// minute and a second. Any others only put the rows in order, column by column.
class TimeColumns {
 public:
  /// The functions are called only by the constructor.
  struct Cells {
    std::span<const std::string> names;
    std::size_t rows = 0;
    std::function<std::string_view(std::size_t column, std::size_t row)> text;
    std::function<DateOrders(std::size_t column)> date_orders;
    /// For messages.
    std::function<std::string(std::size_t row)> place;
  };

  /// Throws InputError for a cell that is no time, or not one that `step` can measure.
  TimeColumns(const Cells& cells, const TimeStep& step);

  /// For each row.
  std::span<const Moment> times() const { return times_; }
  bool are_dates() const { return !parts_.empty() && parts_.front() != Part::number; }
  /// Empty unless the times are only ranks, which have no distances.
  const std::string& why_ranks() const { return why_ranks_; }
  /// Empty unless some times have an offset from UTC and others lack one.
  const std::string& mixed_offsets() const { return mixed_offsets_; }
  /// Whether a time may come twice because the clocks were put back.
  bool is_local_clock(const Moment& time) const;

  // These need times that are not ranks.
  /// What a column would hold at a time, if it holds numbers.
  std::optional<double> number_at(std::size_t column, const Moment& time) const;
  /// What the first column would hold, if it holds dates.
  std::optional<std::string> date_at(const Moment& time) const;

 private:
  enum class Part : std::uint8_t { number, date, year, month, day, hour, minute, second, other };

  struct Misfit {
    std::size_t column = 0;
    std::size_t row = 0;
    /// Follows "which".
    std::string complaint;
  };
  using Outcome = std::optional<Misfit>;

  static std::string describe(const Cells& cells, const Misfit& misfit);

  // These overwrite the times.
  Outcome read_numbers(const Cells& cells, std::size_t column);
  Outcome read_dates(const Cells& cells, std::size_t column);
  Outcome read_dates_or_numbers(const Cells& cells, std::size_t column);
  Outcome read_year_and_month(const Cells& cells);
  Outcome read_parts(const Cells& cells);
  void rank_rows(const Cells& cells);

  // These add to them.
  Outcome add_clock(const Cells& cells, std::size_t column);
  Outcome add_clock_part(const Cells& cells, std::size_t column, Part part);

  void note_offset(std::size_t column, std::size_t row, bool has_offset);
  std::chrono::local_days day_at(const Moment& time) const;

  std::vector<Moment> times_;
  /// For each column. None with ranks.
  std::vector<Part> parts_;
  /// The hours run from 1 to 24.
  bool midnight_ends_day_ = false;
  bool first_has_offset_ = false;
  Outcome other_offset_;
  std::string why_ranks_;
  std::string mixed_offsets_;
};

}  // namespace holdfast
