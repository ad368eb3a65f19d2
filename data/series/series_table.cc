#include "data/series/series_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/job/features.h"
#include "core/job/value.h"
#include "data/features/date_survey.h"
#include "data/features/packer.h"
#include "data/formats/table_layout.h"
#include "data/limits.h"

namespace holdfast {
namespace {

using Found = RecordReader::Found;

/// The bytes for a row's origin, time and place in the order.
constexpr std::uint64_t kRowOverhead = 20;

/// Store 2 comes before store 10.
bool comes_before(const Series& a, const Series& b) {
  const auto rank = [](const std::string& cell) {
    return std::pair(parse_real(cell), std::string_view(cell));
  };
  return std::ranges::lexicographical_compare(a.cells, b.cells, {}, rank, rank);
}

std::string place_in(RecordReader& reader, std::uint32_t number) {
  Record record;
  for (std::uint32_t passed = 0; passed <= number; ++passed) {
    if (reader.next(record) == Found::end) break;
  }
  return reader.place();
}

}  // namespace

void require_room_for_series(const std::string& key, std::uint64_t bytes) {
  if (bytes <= kMaxSeriesBytes) return;
  throw InputError(fmt::format(
      "{} is too large for data.window, which keeps the columns that it reads in memory, up to {}; "
      "cut the windows beforehand, and save them as TFRecords or NumPy arrays",
      key, in_bytes(kMaxSeriesBytes)));
}

std::string_view SeriesTable::Cells::text(std::size_t row) const {
  const std::size_t begin = row == 0 ? 0 : ends[row - 1];
  return std::string_view(letters).substr(begin, ends[row] - begin);
}

SeriesTable::SeriesTable(const Job& job, std::string key)
    : job_(job), window_(job.data.window.value()), key_(std::move(key)) {
  for (const FeatureSpec& feature : job.features) {
    std::ranges::move(keys_of(feature), std::back_inserter(keys_));
  }
  feature_keys_ = keys_.size();
  for (const std::string& name : window_.group_by) {
    keys_.push_back(
        {.name = name, .use = Key::Use::category, .takes_doubles = !job.data.exact_spelling});
  }
  for (const std::string& name : window_.order_by)
    keys_.push_back({.name = name, .use = Key::Use::category, .takes_doubles = true});
  columns_.resize(keys_.size());
}

SeriesTable::SeriesTable(const Files& files, const Job& job, std::string key,
                         const Listing& listing)
    : SeriesTable(job, std::move(key)) {
  find_place_ = [&, key = key_](RowOrigin origin, std::span<const Key> keys) {
    const OpenFile open(files, key, listing.files[origin.file], job.data);
    return open.file.label() + ", " + place_in(*open.records->read({}, keys), origin.record);
  };
  for (std::uint32_t file = 0; file < listing.files.size(); ++file) {
    read_file(files, listing.files[file], file);
  }
  if (origins_.empty()) {
    throw InputError(
        printable(fmt::format("{}: {}{} no rows", key_, listing.files.front().path,
                              listing.files.size() > 1 ? " and the other files have" : " has")));
  }
  if (damaged_ > 0) {
    warnings_.push_back(fmt::format("windows pass over {}, such as {}",
                                    counted(damaged_, "damaged row"), first_damage_));
  }
  arrange_rows();
}

SeriesTable::SeriesTable(const Job& job, std::string name, const OpenReader& open,
                         std::size_t most_added_rows)
    : SeriesTable(job, std::move(name)) {
  most_added_rows_ = most_added_rows;
  find_place_ = [&open](RowOrigin origin, std::span<const Key> keys) {
    return place_in(*open(keys), origin.record);
  };
  read_rows(*open(keys_), 0,
            [](const std::string& damage) { throw InputError(printable(damage)); });
  if (origins_.empty()) throw InputError(key_ + " has no rows");
  arrange_rows();
}

void SeriesTable::arrange_rows() {
  rows_read_ = origins_.size();
  times_.resize(rows_read_);
  group_rows();
  if (window_.order_by.empty()) return;
  if (window_.learnt) step_ = window_.learnt->step;
  if (window_.step) step_ = *window_.step;
  const TimeColumns columns = read_times();
  for (const Series& series : series_) order_by_time(series, columns);
  if (!window_.step && !window_.learnt) {
    find_step(columns);
  } else if (const std::string misstep = find_misstep(columns); !misstep.empty()) {
    throw InputError(misstep + R"(; data.window.step = "none" takes the rows as they come)");
  }
  if (step_.unit != TimeStep::Unit::none) fill_gaps(columns);
}

void SeriesTable::read_file(const Files& files, const ListedFile& listed, std::uint32_t file) {
  const OpenFile open(files, key_, listed, job_.data);
  require_unchanged(open.file, listed);
  check_columns(open);
  if (file == 0) format_ = open.records->description();
  for (const std::string& warning : open.records->warnings()) {
    warnings_.push_back(open.file.label() + " " + warning);
  }

  read_rows(*open.records->read({}, keys_), file, [&](const std::string& what) {
    const std::string damage = printable(fmt::format("{}, {}", open.file.label(), what));
    if (++damaged_ > job_.data.max_bad_records)
      throw InputError(too_much_damage(job_.data, damage));
    if (damaged_ == 1) first_damage_ = damage;
  });
}

void SeriesTable::read_rows(RecordReader& reader, std::uint32_t file,
                            const std::function<void(const std::string&)>& on_damage) {
  Record record;
  for (RowOrigin origin{.file = file};; ++origin.record) {
    const Found found = reader.next(record);
    if (found == Found::end) return;
    const std::string flaw = found == Found::damage ? reader.damage() : flaw_of(record);
    if (flaw.empty()) {
      append(record);
      origins_.push_back(origin);
    } else {
      on_damage(fmt::format("{}: {}", reader.place(), flaw));
    }
  }
}

void SeriesTable::check_columns(const OpenFile& open) {
  for (const Key& key : keys_) {
    if (open.records->has(key)) continue;
    const std::string complaint = lacks_key(open, key.name);
    if (key.use != Key::Use::text) throw InputError(complaint);
    warnings_.push_back(complaint);
  }
}

std::string SeriesTable::flaw_of(const Record& record) const {
  for (std::size_t i = 0; i < keys_.size(); ++i) {
    const Field& field = record.fields[i];
    std::string_view flaw;
    if (field.size() > 1 || field.is_sparse) {
      flaw = "has several values, and data.window takes one from each row";
    } else if (keys_[i].use == Key::Use::number && !field.texts.empty()) {
      flaw = "holds a text, and a number is wanted";
    } else if (i >= feature_keys_ && !class_text(field)) {
      flaw = "has no value, so data.window cannot place the row";
    }
    if (!flaw.empty()) return fmt::format("{} {}", in_quotes(keys_[i].name), flaw);
  }
  return {};
}

void SeriesTable::append(const Record& record) {
  for (std::size_t i = 0; i < keys_.size(); ++i) {
    const Field& field = record.fields[i];
    Cells& column = columns_[i];
    if (keys_[i].use == Key::Use::number && keys_[i].takes_doubles) {
      double& number = column.doubles.emplace_back(std::numeric_limits<double>::quiet_NaN());
      if (!field.doubles.empty()) number = field.doubles.front();
      if (!field.floats.empty()) number = field.floats.front();
      if (!field.integers.empty()) number = static_cast<double>(field.integers.front());
    } else if (keys_[i].use == Key::Use::number) {
      float& number = column.numbers.emplace_back(std::numeric_limits<float>::quiet_NaN());
      if (!field.floats.empty()) number = field.floats.front();
      if (!field.integers.empty()) number = static_cast<float>(field.integers.front());
    } else {
      const bool is_group = i >= feature_keys_ && i < feature_keys_ + window_.group_by.size();
      const std::string text =
          class_name(field, !is_group || job_.data.exact_spelling).value_or("");
      column.letters += text;
      column.ends.push_back(static_cast<std::uint32_t>(column.letters.size()));
      bytes_ += text.size();
    }
  }
  bytes_ += kRowOverhead + (keys_.size() * sizeof(float));
  require_room_for_series(key_, bytes_);
}

void SeriesTable::group_rows() {
  std::map<std::vector<std::string_view>, std::vector<std::uint32_t>> groups;
  std::vector<std::string_view> cells(window_.group_by.size());
  for (std::uint32_t row = 0; row < origins_.size(); ++row) {
    for (std::size_t i = 0; i < cells.size(); ++i) cells[i] = columns_[feature_keys_ + i].text(row);
    groups[cells].push_back(row);
  }
  for (const auto& [name, rows] : groups) series_.push_back({.cells = {name.begin(), name.end()}});
  std::ranges::sort(series_, comes_before);
  order_.reserve(origins_.size());
  for (Series& series : series_) {
    const std::vector<std::uint32_t>& rows = groups.at({series.cells.begin(), series.cells.end()});
    series.begin = order_.size();
    series.end = series.begin + rows.size();
    for (const std::uint32_t row : rows) {
      times_[row] = -static_cast<double>(series.end - order_.size());
      order_.push_back(row);
    }
  }
}

DateOrders SeriesTable::date_orders(const std::string& column) const {
  // What training has found out also settles the dates of a file that is too short to show it.
  DateOrders known({}, job_.data.date_order);
  const auto is_column = [&](const std::string& name) {
    return loose_name(name) == loose_name(column);
  };
  if (window_.learnt && !window_.order_by.empty() && is_column(window_.order_by.front())) {
    known.narrow(DateOrders(window_.learnt->dates));
  }
  for (const FeatureSpec& feature : job_.features) {
    if (is_calendar(feature) && is_column(keys_of(feature).front().name)) {
      known.narrow(date_orders_of(feature));
    }
  }
  const auto key = std::ranges::find_if(
      keys_, [&](const Key& one) { return one.name == column && one.use == Key::Use::category; });
  const Cells& cells = columns_.at(static_cast<std::size_t>(key - keys_.begin()));
  DateSurvey survey(known);
  for (std::size_t row = 0; row < rows_read_; ++row) survey.note(cells.text(row));
  return survey.conclude();
}

TimeColumns SeriesTable::read_times() {
  const std::span<const Cells> cells = std::span(columns_).last(window_.order_by.size());
  TimeColumns columns(
      {.names = window_.order_by,
       .rows = rows_read_,
       .text = [&](std::size_t column, std::size_t row) { return cells[column].text(row); },
       .date_orders = [&](std::size_t column) { return date_orders(window_.order_by[column]); },
       .place = [&](std::size_t row) { return place_as_read(row); }},
      step_);
  std::ranges::transform(columns.times(), times_.begin(), &Moment::instant);
  if (!columns.mixed_offsets().empty()) {
    // A job that began in format 1 keeps its rows.
    if (job_.first_format > 1) throw InputError(columns.mixed_offsets());
    warnings_.push_back(columns.mixed_offsets());
  }
  return columns;
}

void SeriesTable::order_by_time(const Series& series, const TimeColumns& columns) {
  const std::span<std::uint32_t> rows = std::span(order_).subspan(series.begin, series.size());
  std::ranges::sort(rows, {}, [&](std::uint32_t row) { return std::pair(times_[row], row); });
  const auto twin =
      std::ranges::adjacent_find(rows, {}, [&](std::uint32_t row) { return times_[row]; });
  if (twin == rows.end()) return;
  throw InputError(printable(fmt::format(
      "{}: {} has the time {} twice, here and at {}. Keep one of the rows; if they belong to "
      "different series, name the column that says so in data.window.group_by{}",
      place_as_read(twin[1]), name_of(series), time_as_read(twin[1]), place_as_read(twin[0]),
      columns.is_local_clock(columns.times()[twin[1]])
          ? "; if the clocks were put back, give the times their offsets"
          : "")));
}

void SeriesTable::get(std::size_t row, Record& record) const {
  record.reset(feature_keys_);
  for (std::size_t i = 0; i < feature_keys_; ++i) {
    Field& field = record.fields[i];
    if (!columns_[i].doubles.empty()) {
      field.type = Field::Type::doubles;
      field.doubles.push_back(columns_[i].doubles[order_[row]]);
    } else if (keys_[i].use == Key::Use::number) {
      const float number = columns_[i].numbers[order_[row]];
      if (std::isnan(number)) continue;
      field.type = Field::Type::floats;
      field.floats.push_back(number);
    } else if (const std::string_view text = columns_[i].text(order_[row]); !text.empty()) {
      field.type = Field::Type::texts;
      field.texts.push_back(text);
    }
  }
}

std::string SeriesTable::time_as_read(std::size_t row) const {
  if (row >= rows_read_) {
    const double local = added_times_[row - rows_read_];
    return step_.unit == TimeStep::Unit::number ? fmt::format("{:.15g}", local)
                                                : iso_text(clock_of({.local = local}));
  }
  std::vector<std::string_view> cells;
  for (const Cells& column : std::span(columns_).last(window_.order_by.size())) {
    cells.push_back(column.text(row));
  }
  return in_quotes(fmt::to_string(fmt::join(cells, " ")));
}

std::string SeriesTable::name_of(const Series& series) const {
  std::vector<std::string> terms;
  terms.reserve(series.cells.size());
  for (std::size_t i = 0; i < series.cells.size(); ++i) {
    terms.push_back(fmt::format("{} = {}", window_.group_by[i], in_quotes(series.cells[i])));
  }
  return printable(
      fmt::format("the series{}{}", terms.empty() ? "" : " with ", fmt::join(terms, " and ")));
}

}  // namespace holdfast
