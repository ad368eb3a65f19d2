#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/formats/table_study.h"

namespace holdfast {

inline constexpr std::size_t kNoColumn = -1;

/// Why a cell gives no value.
struct CellFault {
  /// To follow "FILE, line 12: ".
  std::string complaint;
  /// It casts doubt on other rows, so skipping its own is no remedy.
  bool spoils_file = false;
};

/// Turns the cells of rows into records. What a cell gives does not depend on the rows that were
/// decoded before it. One thread at a time may use it.
class CellDecoder {
 public:
  /// `columns` has the column of each key, or kNoColumn. All else must outlive this.
  CellDecoder(const TextTableLayout& layout, const TableSpec& spec, const TableStudy& study,
              std::span<const Key> keys, std::span<const std::size_t> columns);

  /// `record` must be new, reset, or as the last call left it. Its texts last as long as the cells.
  std::optional<CellFault> decode(const RowSplitter& row, Record& record);

 private:
  /// How one key is read.
  struct Reading {
    std::size_t column = kNoColumn;
    Key::Use use = Key::Use::number;
    bool takes_doubles = false;
    /// The column's mark, as far as it is known before any cell is seen.
    DecimalMark mark = DecimalMark::unknown;
    /// The first rows only have numbers such as 12.000, so a later cell may overturn that mark.
    bool is_assumed = false;
    /// Even one without a mark may.
    bool expects_marks = false;
    /// R quotes every text, so that a bare NA is none.
    bool is_from_r = false;
    const Key* key = nullptr;
    /// The key's, at hand.
    const IdMaker* id_maker = nullptr;
  };

  void plan_number(Reading& reading);
  const TableTally& overview();
  bool is_missing(const Reading& reading, const RowSplitter& row) const;
  NumberStyle style_for(std::size_t column, NumberClues own);
  template <class Real>
  bool take_bare_number(const Reading& reading, std::string_view cell, std::vector<Real>& values);
  std::optional<CellFault> take_number(const Reading& reading, std::string_view cell, Field& field);

  const TextTableLayout& layout_;
  const TableSpec& spec_;
  const TableStudy& study_;
  const MissingMarkers& markers_;
  const TableTally* overview_ = nullptr;
  std::vector<Reading> readings_;
  /// For each key, room for a text whose accents were composed.
  std::vector<std::string> texts_;
  bool has_decoded_ = false;
};

}  // namespace holdfast
