#include "serve/file_records.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "core/base/text.h"
#include "core/job/features.h"
#include "data/features/packer.h"
#include "data/formats/columnar.h"
#include "data/formats/libsvm.h"
#include "data/formats/registry.h"
#include "data/formats/table.h"
#include "data/formats/table_layout.h"
#include "data/formats/table_sample.h"
#include "serve/body_file.h"
#include "serve/errors.h"

namespace holdfast {
namespace {

using Names = std::vector<std::string>;

/// A body is never taken for compressed: only Content-Encoding, whose size is limited, may say so.
FileHead head_of_text(std::string_view body) {
  FileHead head{.bytes = std::string(body.substr(0, FileHead::kBytes))};
  if (!is_text(head)) throw InputError("the request is not text, though its Content-Type says so");
  return head;
}

void require_columns(const Inputs& inputs, const RecordFile& records) {
  for (const InputColumn& column : inputs.columns()) {
    if (!column.is_required || records.has({.name = column.name})) continue;
    // An image may be a struct, of which that is a part.
    if (records.has({.name = column.name, .use = Key::Use::image})) continue;
    throw InputError(fmt::format("{} {}", kBodyName, inputs.lacks(column, records.keys())));
  }
}

void take_whole(const RecordFile& records, const TakeRecords& take) {
  take(std::string(kBodyName), [&](std::span<const Key> keys) { return records.read({}, keys); });
}

Names numbered_columns(std::size_t count) {
  Names names;
  while (names.size() < count)
    names.push_back(fmt::format("{}{}", kNumberedColumn, names.size() + 1));
  return names;
}

/// Reads all the cells of a row as the values of one key.
class RowAsList final : public RecordReader {
 public:
  RowAsList(const RecordFile& table, const Names& columns, std::string_view name,
            std::span<const Key> keys)
      : name_(name), keys_(keys) {
    for (const std::string& column : columns) cell_keys_.push_back({.name = column});
    rows_ = table.read({}, cell_keys_);
  }

  Found next(Record& record) override {
    const Found found = rows_->next(row_);
    if (found != Found::record) return found;
    record.reset(keys_.size());
    record.is_blank = row_.is_blank;
    for (std::size_t i = 0; i < keys_.size(); ++i) {
      if (keys_[i].name != name_) continue;
      record.fields[i].type = Field::Type::floats;
      for (const Field& cell : row_.fields) {
        record.fields[i].floats.push_back(
            cell.floats.empty() ? std::numeric_limits<float>::quiet_NaN() : cell.floats.front());
      }
    }
    return found;
  }
  std::string place() const override { return rows_->place(); }
  std::string damage() const override { return fmt::format("{}: {}", name_, rows_->damage()); }

 private:
  std::string_view name_;
  std::span<const Key> keys_;
  std::vector<Key> cell_keys_;
  std::unique_ptr<RecordReader> rows_;
  Record row_;
};

class ImageReader final : public RecordReader {
 public:
  ImageReader(std::string_view bytes, std::span<const Key> keys) : bytes_(bytes), keys_(keys) {}

  Found next(Record& record) override {
    if (std::exchange(is_done_, true)) return Found::end;
    record.reset(keys_.size());
    for (std::size_t i = 0; i < keys_.size(); ++i) {
      if (keys_[i].use != Key::Use::image) continue;
      record.fields[i].type = Field::Type::texts;
      record.fields[i].texts.push_back(bytes_);
    }
    return Found::record;
  }
  std::string place() const override { return std::string(kBodyName); }
  std::string damage() const override { return {}; }

 private:
  std::string_view bytes_;
  std::span<const Key> keys_;
  bool is_done_ = false;
};

/// What the job says of its files holds for a request too, but for how they happened to be saved.
TableSpec spec_for(const TableSpec& trained, const FileHead& head) {
  TableSpec spec = trained;
  spec.header.reset();
  spec.totals = false;
  spec.encoding.clear();
  if (spec.delimiter && head.bytes.find(*spec.delimiter) == std::string::npos &&
      head.bytes.find(',') != std::string::npos) {
    spec.delimiter.reset();
    if (spec.decimal) spec.learnt_decimals = *std::exchange(spec.decimal, std::nullopt);
  }
  return spec;
}

/// How much of what the model reads the likeliest header names. A file's header is told from the
/// rows below it, but a request may have only one row.
double share_named(const Inputs& inputs, const TableSample& sample) {
  constexpr std::size_t kMostRowsAbove = 10;
  const auto required = std::ranges::count(inputs.columns(), true, &InputColumn::is_required);
  std::ptrdiff_t most = 0;
  for (const SampleRow& row :
       std::span(sample.rows).first(std::min(sample.rows.size(), kMostRowsAbove + 1))) {
    most = std::max(most, std::ranges::count_if(row.cells, [&](const std::string& cell) {
                      return !parse_number(cell) && inputs.find_column(cell);
                    }));
  }
  return static_cast<double>(most) / static_cast<double>(std::max<std::ptrdiff_t>(required, 1));
}

/// The number feature whose several values a row without a header is; or null.
const NumberFeature* list_feature(const Inputs& inputs) {
  const FeatureSpec* const only = inputs.only_feature();
  if (only == nullptr || only->from.size() > 1 || is_calendar(*only) || inputs.job().data.window) {
    return nullptr;
  }
  const auto* number = std::get_if<NumberFeature>(&only->kind);
  return number != nullptr && (number->is_sequence() || step_width(*number) > 1) ? number : nullptr;
}

/// What the columns of a row with no header and so many cells may be, the likeliest first.
std::vector<Names> orders_for(const Inputs& inputs, std::size_t width) {
  if (const NumberFeature* number = list_feature(inputs)) {
    const std::size_t step = step_width(*number);
    return {numbered_columns(number->is_sequence() ? std::max(width / step, 1UL) * step : step)};
  }
  Names required;
  for (const InputColumn& column : inputs.columns()) {
    if (column.is_required) required.push_back(column.name);
  }
  Names all = inputs.job().data.table.columns;
  const auto is_numbered = [](const std::string& name) {
    return name.starts_with(kNumberedColumn);
  };
  if (all.empty() && std::ranges::all_of(required, is_numbered)) return {numbered_columns(width)};
  if (all.empty()) {
    const bool is_evident = inputs.only_feature() != nullptr && !inputs.job().data.window;
    return is_evident ? std::vector<Names>{required} : std::vector<Names>{};
  }
  Names unlabelled = all;
  std::erase_if(unlabelled, [&](const std::string& name) {
    return std::ranges::count(inputs.labels(), loose_name(name), loose_name) > 0;
  });
  return {std::move(all), std::move(unlabelled)};
}

/// Empty if there is no order of that width.
Names order_of(const Inputs& inputs, std::size_t width) {
  for (Names& order : orders_for(inputs, width)) {
    if (order.size() == width) return std::move(order);
  }
  return {};
}

[[noreturn]] void refuse_width(const Inputs& inputs, std::size_t width) {
  const std::vector<Names> orders = orders_for(inputs, width);
  if (const NumberFeature* number = list_feature(inputs)) {
    throw InputError(fmt::format("a row has {}, but features.{}.shape is {}",
                                 counted(width, "cell"), inputs.only_feature()->name,
                                 to_string(number->shape)));
  }
  if (orders.empty()) {
    throw InputError(fmt::format(
        "the request needs a header, since the job has no data.columns to give their order: {}",
        inputs.list()));
  }
  const std::size_t most = orders.front().size();
  const std::size_t least = orders.back().size();
  throw InputError(fmt::format("a row has {}, but without a header it needs {}{}: {}",
                               counted(width, "cell"), most,
                               least < most ? fmt::format(", or {} with no label", least) : "",
                               fmt::join(orders.front(), ", ")));
}

/// A cell of one byte takes a hundred as a column.
WidthCheck width_limit(const Inputs& inputs) {
  constexpr std::size_t kMostSpareCells = 1 << 17;
  const NumberFeature* const list = list_feature(inputs);
  const std::size_t most =
      kMostSpareCells + (list != nullptr ? step_width(*list) : inputs.columns().size());
  return [most](std::size_t cells) {
    if (cells <= most) return;
    throw HttpError(HttpStatus::too_large, "a row has more than " + counted(most, "cell"));
  };
}

/// Settles the header, and without one the columns and the separator.
void settle_columns(const Inputs& inputs, const TextFile& text, TableSpec& spec) {
  TableSample sample = sample_table(text, spec, width_limit(inputs));
  if (sample.rows.empty()) throw InputError("the request has no rows");
  const double named = list_feature(inputs) != nullptr ? 0 : share_named(inputs, sample);
  // One cell may well hold several numbers, such as a list of ids.
  if (!spec.delimiter && sample.dialect.separator == ' ' && named <= 0.5 &&
      order_of(inputs, sample.width).empty()) {
    spec.delimiter = ',';
    sample = sample_table(text, spec, width_limit(inputs));
  }
  Names order;
  // In a single row any separator looks as good as another, and the type has promised commas.
  if (named <= 0.5 && !spec.delimiter && sample.dialect.separator != ',') {
    TableSpec by_commas = spec;
    by_commas.delimiter = ',';
    const std::size_t width = sample_table(text, by_commas, width_limit(inputs)).width;
    if (width > 1) order = order_of(inputs, width);
    if (!order.empty()) spec.delimiter = ',';
  }
  if (named <= 0.5 && order.empty()) order = order_of(inputs, sample.width);
  if (order.empty() && named == 0) refuse_width(inputs, sample.width);
  // A short first row would pass for a title, and put every answer on the wrong line.
  if (order.size() > 1 && sample.width > 1 && sample.rows.front().cells.size() == 1) {
    refuse_width(inputs, 1);
  }
  if (!spec.delimiter) spec.delimiter = sample.dialect.separator;
  if (order.empty()) {
    spec.header = true;
  } else {
    spec.columns = std::move(order);
    // A header of names that are not the job's is skipped only where no order can be mistaken, or
    // the training file had one too. A guess would drop a row, or read the rest out of order.
    if (list_feature(inputs) == nullptr && inputs.job().data.table.header != true) {
      spec.header = false;
    }
    const NumberedHeader numbered = find_numbered_header(sample.rows);
    if (numbered != NumberedHeader::no) spec.header = numbered == NumberedHeader::yes;
  }
}

}  // namespace

bool read_table(const Inputs& inputs, std::string_view body, const TakeRecords& take) {
  const DataFile file = body_file(body);
  const FileHead head = head_of_text(body);
  DataSpec data{.table = spec_for(inputs.job().data.table, head)};
  const TextFile text(file, head);
  settle_columns(inputs, text, data.table);
  const std::unique_ptr<RecordFile> table = open_table(file, head, data);
  const bool has_header =
      data.table.header == true || !find_layout(text, data.table).header.empty();
  if (list_feature(inputs) == nullptr) {
    require_columns(inputs, *table);
    take_whole(*table, take);
  } else {
    const std::string name = keys_of(*inputs.only_feature()).front().name;
    take(std::string(kBodyName), [&](std::span<const Key> keys) {
      return std::make_unique<RowAsList>(*table, data.table.columns, name, keys);
    });
  }
  return has_header;
}

void read_libsvm(const Inputs& inputs, std::string_view body, const TakeRecords& take) {
  const DataFile file = body_file(body);
  const DataSpec data;
  const std::unique_ptr<RecordFile> lines = open_libsvm(file, head_of_text(body), data);
  require_columns(inputs, *lines);
  take_whole(*lines, take);
}

void read_columns(const Inputs& inputs, std::string_view body, std::int64_t most_bytes,
                  const TakeRecords& take) {
  const DataFile file = body_file(body);
  const FileHead head{.bytes = std::string(body.substr(0, FileHead::kBytes))};
  if (!is_columnar(head))
    throw InputError("the request is not Parquet or Arrow, though its Content-Type says so");
  const std::unique_ptr<RecordFile> table =
      open_columnar(file, head, inputs.job().data, most_bytes);
  require_columns(inputs, *table);
  take_whole(*table, take);
}

void read_tfrecord(const Inputs& inputs, std::string_view body, const TakeRecords& take) {
  const DataFile file = body_file(body);
  const FileHead head{.bytes = std::string(body.substr(0, FileHead::kBytes))};
  const Format format = BuiltInFormats::tfrecord();
  if (!format.recognises(head))
    throw InputError("the request is not a TFRecord, though its Content-Type says so");
  take_whole(*format.open(file, head, inputs.job().data), take);
}

void read_image(const Inputs& inputs, std::string_view body, const TakeRecords& take) {
  const FeatureSpec* const only = inputs.only_feature();
  if (only == nullptr || !std::holds_alternative<ImageFeature>(only->kind)) {
    throw HttpError(
        HttpStatus::unsupported_media_type,
        fmt::format("Content-Type is an image's, but the model reads {}, which is not one "
                    "image feature; send JSON",
                    inputs.list()));
  }
  take(std::string(kBodyName),
       [&](std::span<const Key> keys) { return std::make_unique<ImageReader>(body, keys); });
}

}  // namespace holdfast
