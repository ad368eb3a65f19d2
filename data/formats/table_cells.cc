#include "data/formats/table_cells.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "data/features/id_maker.h"
#include "data/formats/list_cell.h"

namespace holdfast {
namespace {

/// A key only ever fills one of its field's vectors, and emptying them all is most of the work.
void leave_absent(Field& field) {
  field.type = Field::Type::absent;
  field.floats.clear();
  field.doubles.clear();
  field.texts.clear();
}

bool may_be_ambiguous(std::string_view cell) {
  return cell.size() > 4 && cell[cell.size() - 4] == '.' && cell[0] != '0';
}

bool lacks_mark(std::string_view cell) {
  return std::ranges::none_of(cell, [](char letter) { return letter == '.' || letter == ','; });
}

}  // namespace

CellDecoder::CellDecoder(const TextTableLayout& layout, const TableSpec& spec,
                         const TableStudy& study, std::span<const Key> keys,
                         std::span<const std::size_t> columns)
    : layout_(layout), spec_(spec), study_(study), markers_(study.markers()), texts_(keys.size()) {
  readings_.reserve(keys.size());
  for (std::size_t i = 0; i < keys.size(); ++i) {
    Reading& reading = readings_.emplace_back(Reading{.column = columns[i],
                                                      .use = keys[i].use,
                                                      .takes_doubles = keys[i].takes_doubles,
                                                      .mark = layout.decimal});
    reading.key = &keys[i];
    reading.id_maker = keys[i].id_maker.get();
    if (reading.column == kNoColumn || spec.literal) continue;
    if (reading.use == Key::Use::number) {
      plan_number(reading);
    } else {
      reading.is_from_r =
          layout.has_quoted_names && !layout.first_rows.columns()[reading.column].has_bare_words;
    }
  }
}

void CellDecoder::plan_number(Reading& reading) {
  const NumberClues first = layout_.first_rows.clues_of(reading.column);
  reading.mark = style_of(first, spec_).mark;
  if (spec_.decimal || first.has(NumberClues::evident) || !first.has(NumberClues::ambiguous))
    return;
  if (reading.mark == DecimalMark::unknown) reading.mark = style_for(reading.column, first).mark;
  reading.is_assumed = reading.mark != DecimalMark::unknown;
  reading.expects_marks =
      reading.is_assumed && style_of(first.with({NumberClues::whole}), spec_).mark != reading.mark;
}

const TableTally& CellDecoder::overview() {
  if (overview_ == nullptr) overview_ = &study_.overview();
  return *overview_;
}

/// For a cell with the clues `own`. More than the first rows are read only if they could matter.
NumberStyle CellDecoder::style_for(std::size_t column, NumberClues own) {
  if (spec_.literal) return {.mark = layout_.decimal, .is_literal = true};
  NumberClues clues = layout_.first_rows.clues_of(column);
  const bool is_settled = spec_.decimal || clues.has(NumberClues::evident);
  if (own.has(NumberClues::flag | NumberClues::percent | NumberClues::currency) ||
      (own.has(NumberClues::ambiguous) && !is_settled)) {
    const NumberClues wider = overview().clues_of(column);
    clues = is_settled ? clues.with({wider.bits & ~NumberClues::evident}) : clues.with(wider);
  }
  // One cell with the other mark does not overturn its column's.
  if (clues.has(NumberClues::evident)) own.bits &= ~NumberClues::evident;
  return style_of(clues.with(own), spec_);
}

bool CellDecoder::is_missing(const Reading& reading, const RowSplitter& row) const {
  const std::string_view cell = row.cells()[reading.column];
  const bool is_quoted = row.is_quoted(reading.column);
  if (reading.is_from_r && cell == "NA" && !is_quoted) return true;
  if (!markers_.has_text(cell)) return false;
  // R and PostgreSQL quote the text NA or NULL to tell it from no value.
  return reading.use == Key::Use::number || spec_.literal || !is_quoted ||
         !layout_.first_rows.has_bare_cells() || !is_missing_word(cell);
}

template <class Real>
[[gnu::always_inline]] inline bool CellDecoder::take_bare_number(const Reading& reading,
                                                                 std::string_view cell,
                                                                 std::vector<Real>& values) {
  Real number = parse_short_number<Real>(cell, reading.mark);
  if (std::isnan(number) && reading.mark == DecimalMark::unknown && !may_be_ambiguous(cell)) {
    number = parse_short_number<Real>(cell, DecimalMark::point);
  }
  if (std::isnan(number)) number = parse_number<Real>(cell, reading.mark).value_or(number);
  if (std::isnan(number) || (reading.expects_marks && lacks_mark(cell))) return false;
  if (!markers_.empty() && markers_.has_number(number)) return false;
  values.clear();
  values.push_back(number);
  return true;
}

std::optional<CellFault> CellDecoder::take_number(const Reading& reading, std::string_view cell,
                                                  Field& field) {
  const auto fault = [&](std::string_view reason, bool spoils_file) {
    return CellFault{
        fmt::format("column {} holds {}, which {}", quoted_excerpt(layout_.names[reading.column]),
                    quoted_excerpt(cell), reason),
        spoils_file};
  };
  if (reading.is_assumed) {
    const NumberClues own = clues_in(cell).with(layout_.first_rows.clues_of(reading.column));
    if (style_for(reading.column, own).mark != reading.mark) {
      return fault(
          R"(leaves a doubt whether the marks in the numbers above it, as in 12.000, set off )"
          R"(thousands. Set data.decimal to "." or ",", whichever begins a fraction)",
          true);
    }
  }

  const NumberStyle style = style_for(reading.column, clues_in(cell));
  const std::optional<double> number = parse_cell<double>(cell, style);
  if (!number && !spec_.literal && read_number_list(cell, *reading.key, field)) {
    has_decoded_ = false;  // So that the next row empties all of the field.
    return std::nullopt;
  }
  if (!number) {
    const std::optional<ListCell> list = spec_.literal ? std::nullopt : parse_list_cell(cell, true);
    return fault(list && list->is_ragged ? "has lists of unequal length or depth"
                                         : why_not_a_number(cell, style),
                 false);
  }
  leave_absent(field);
  if (markers_.has_number(*number) || (std::isnan(*number) && !spec_.literal)) return std::nullopt;
  field.type = reading.takes_doubles ? Field::Type::doubles : Field::Type::floats;
  if (reading.takes_doubles) {
    field.doubles.push_back(*number);
  } else {
    // By way of the double it would be rounded twice.
    field.floats.push_back(parse_cell<float>(cell, style).value_or(0));
  }
  return std::nullopt;
}

std::optional<CellFault> CellDecoder::decode(const RowSplitter& row, Record& record) {
  if (!std::exchange(has_decoded_, true) || record.fields.size() != readings_.size()) {
    record.reset(readings_.size());
  }
  record.is_blank = false;
  const std::string_view* const cells = row.cells().data();
  const Reading* const readings = readings_.data();
  Field* const fields = record.fields.data();
  const bool has_markers = !markers_.empty();
  for (std::size_t i = 0, count = readings_.size(); i < count; ++i) {
    const Reading& reading = readings[i];
    const std::string_view cell = reading.column == kNoColumn ? "" : cells[reading.column];
    Field& field = fields[i];
    if (cell.empty() || ((has_markers || reading.is_from_r) && is_missing(reading, row))) {
      leave_absent(field);
    } else if (const RowId id = reading.id_maker ? reading.id_maker->id_or_zero(cell) : 0) {
      field.type = Field::Type::id;
      field.id = id;
      field.texts.clear();
    } else if (reading.use != Key::Use::number) {
      field.type = Field::Type::texts;
      if (field.texts.empty()) field.texts.emplace_back();
      field.texts[0] = reading.use == Key::Use::category ? composed(cell, texts_[i]) : cell;
    } else if (reading.takes_doubles ? take_bare_number(reading, cell, field.doubles)
                                     : take_bare_number(reading, cell, field.floats)) {
      field.type = reading.takes_doubles ? Field::Type::doubles : Field::Type::floats;
    } else if (std::optional<CellFault> fault = take_number(reading, cell, field)) {
      return fault;
    }
  }
  return std::nullopt;
}

}  // namespace holdfast
