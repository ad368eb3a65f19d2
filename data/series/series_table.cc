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
#include "data/features/packer.h"
#include "data/formats/numbers.h"
#include "data/limits.h"

namespace holdfast {
namespace {

using Found = RecordReader::Found;

/// The bytes for a row's origin, time and place in the order.
constexpr std::uint64_t kRowOverhead = 20;

/// As a double, since a float cannot tell one second from the next.
std::optional<double> number_in(std::string_view cell) {
  if (evident_mark(cell) != DecimalMark::comma) return parse_real(cell);
  std::string text(cell);
  std::ranges::replace(text, ',', '.');
  return cell.find('.') == std::string_view::npos ? parse_real(text) : std::nullopt;
}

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
  for (const std::string& name : window_.group_by) keys_.push_back({name, Key::Use::category});
  if (!window_.order_by.empty()) keys_.push_back({window_.order_by.front(), Key::Use::category});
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

SeriesTable::SeriesTable(const Job& job, std::string name, const OpenReader& open)
    : SeriesTable(job, std::move(name)) {
  find_place_ = [&open](RowOrigin origin, std::span<const Key> keys) {
    return place_in(*open(keys), origin.record);
  };
  read_rows(*open(keys_), 0,
            [](const std::string& damage) { throw InputError(printable(damage)); });
  if (origins_.empty()) throw InputError(key_ + " has no rows");
  arrange_rows();
}

void SeriesTable::arrange_rows() {
  times_.resize(origins_.size());
  group_rows();
  if (window_.order_by.empty()) return;
  read_times();
  for (const Series& series : series_) order_by_time(series);
  warn_of_gaps();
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
    if (keys_[i].use == Key::Use::number) {
      float& number = column.numbers.emplace_back(std::numeric_limits<float>::quiet_NaN());
      if (!field.floats.empty()) number = field.floats.front();
      if (!field.integers.empty()) number = static_cast<float>(field.integers.front());
    } else {
      const std::string text = class_text(field).value_or("");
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
  DateOrders orders;
  // What training has found out also settles the dates of a file that is too short to show it.
  for (const FeatureSpec& feature : job_.features) {
    if (is_calendar(feature) && feature.learnt && keys_of(feature).front().name == column) {
      orders.narrow(DateOrders(feature.learnt->names));
    }
  }
  const auto key = std::ranges::find(keys_, Key{column, Key::Use::category});
  const Cells& cells = columns_.at(static_cast<std::size_t>(key - keys_.begin()));
  for (std::size_t row = 0; row < cells.ends.size(); ++row) orders.narrow(cells.text(row));
  return orders;
}

void SeriesTable::read_times() {
  const Cells& cells = columns_.back();
  const DateOrders orders = date_orders(window_.order_by.front());
  // Dates go first, since 01.2024 is a number too. Only a whole column can tell which it holds.
  std::size_t dates = 0;
  std::string complaint;
  for (; dates < times_.size(); ++dates) {
    std::variant<Date, std::string> date = orders.read(cells.text(dates));
    if (auto* flaw = std::get_if<std::string>(&date)) {
      complaint = std::move(*flaw);
      break;
    }
    times_[dates] = std::get<Date>(date).instant;
  }
  if (dates == times_.size()) return;
  std::size_t numbers = 0;
  for (; numbers < times_.size(); ++numbers) {
    const std::optional<double> number = number_in(cells.text(numbers));
    if (!number) break;
    times_[numbers] = *number;
  }
  if (numbers == times_.size()) return;
  const std::size_t row = std::max(dates, numbers);
  throw InputError(printable(
      fmt::format("{}: {} (data.window.order_by) is {}, which {}", place_as_read(row),
                  in_quotes(window_.order_by.front()), in_quotes(cells.text(row)),
                  numbers > dates ? "is not a number, as those before it are" : complaint)));
}

void SeriesTable::order_by_time(const Series& series) {
  const std::span<std::uint32_t> rows = std::span(order_).subspan(series.begin, series.size());
  std::ranges::sort(rows, {}, [&](std::uint32_t row) { return std::pair(times_[row], row); });
  const auto twin =
      std::ranges::adjacent_find(rows, {}, [&](std::uint32_t row) { return times_[row]; });
  if (twin == rows.end()) return;
  throw InputError(printable(fmt::format(
      "{}: {} has the time {} twice, here and at {}. Keep one of the rows; if they belong to "
      "different series, name the column that says so in data.window.group_by",
      place_as_read(twin[1]), name_of(series), in_quotes(columns_.back().text(twin[1])),
      place_as_read(twin[0]))));
}

void SeriesTable::warn_of_gaps() {
  std::vector<double> steps;
  for (const Series& series : series_) {
    for (std::size_t row = series.begin + 1; row < series.end; ++row) {
      steps.push_back(time(row) - time(row - 1));
    }
  }
  if (steps.empty()) return;
  const auto median = steps.begin() + (std::ssize(steps) / 2);
  std::ranges::nth_element(steps, median);
  // Months differ by a tenth, and a missing row doubles the step.
  const double longest = 1.5 * *median;
  const auto gaps = std::ranges::count_if(steps, [&](double step) { return step > longest; });
  for (const Series& series : series_) {
    for (std::size_t row = series.begin + 1; row < series.end; ++row) {
      if (time(row) - time(row - 1) <= longest) continue;
      warnings_.push_back(printable(fmt::format(
          "{} has {} in time, as from {} to {} in {}; windows count rows, and pass over gaps", key_,
          counted(static_cast<std::uint64_t>(gaps), "gap"),
          in_quotes(columns_.back().text(order_[row - 1])),
          in_quotes(columns_.back().text(order_[row])), name_of(series))));
      return;
    }
  }
}

void SeriesTable::get(std::size_t row, Record& record) const {
  record.reset(feature_keys_);
  for (std::size_t i = 0; i < feature_keys_; ++i) {
    Field& field = record.fields[i];
    if (keys_[i].use == Key::Use::number) {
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
