#include "python/native/stored_rows.h"

#include <algorithm>
#include <numeric>

#include "checkpoint/exported_table.h"
#include "checkpoint/row_chain.h"
#include "core/base/plain_ids.h"
#include "core/math/vector.h"
#include "python/native/slice_rows.h"

namespace holdfast {
namespace {

constexpr std::uint64_t kStreamedBytes = std::uint64_t{4} << 20U;

class TableInMemory final : public SavedTable {
 public:
  /// Throws InputError for an id that is there twice, or a row that is not finite.
  TableInMemory(std::span<const std::int64_t> ids, const float* values, std::size_t width)
      : width_(width) {
    std::vector<std::size_t> order(ids.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](std::size_t index) { return row_id_of(ids[index]); });
    rows_.values.reserve(ids.size() * width);
    for (const std::size_t index : order) {
      const RowId id = row_id_of(ids[index]);
      if (!rows_.ids.empty() && rows_.ids.back() == id)
        throw InputError(fmt::format("the id {} has two rows", ids[index]));
      const std::span row(values + (index * width), width);
      if (!all_finite(row))
        throw InputError(fmt::format("the row of the id {} is not finite", ids[index]));
      rows_.ids.push_back(id);
      rows_.values.insert(rows_.values.end(), row.begin(), row.end());
    }
  }

  std::uint64_t most_rows() const override { return rows_.ids.size(); }
  void scan(const std::function<void(const RowSet&)>& take) override {
    const std::uint64_t most = (kStreamedBytes / (width_ * sizeof(float))) + 1;
    RowSet part;
    for (std::uint64_t first = 0; first < most_rows(); first += most) {
      read(first, most, part);
      take(part);
    }
  }
  std::vector<bool> fetch(RowSet& rows) override {
    rows.values.assign(rows.ids.size() * width_, 0.0F);
    rows_.overlay(rows.ids, rows.values);
    std::vector<bool> is_found;
    is_found.reserve(rows.ids.size());
    for (const RowId id : rows.ids) is_found.push_back(std::ranges::binary_search(rows_.ids, id));
    return is_found;
  }
  /// As ExportedTable::read.
  void read(std::uint64_t first, std::uint64_t most, RowSet& rows) const {
    const auto ids = std::span(rows_.ids).subspan(first, std::min(most, most_rows() - first));
    const auto values = std::span(rows_.values).subspan(first * width_, ids.size() * width_);
    rows.ids.assign(ids.begin(), ids.end());
    rows.values.assign(values.begin(), values.end());
  }

 private:
  std::size_t width_;
  RowSet rows_;
};

struct StreamedRows final : Handle {
  std::vector<std::int64_t> ids;
  std::vector<float> values;
};

std::span<const std::int64_t> plain_ids_in(const Json& arguments) {
  return {pointer_in<const std::int64_t>(arguments.at("ids")),
          arguments.at("count").get<std::size_t>()};
}

}  // namespace

void StoredRows::look_up(std::span<const std::int64_t> ids, std::optional<std::int64_t> padding,
                         float* vectors) {
  SliceRows rows({&layout_, 1}, [this](std::vector<Lookup>& lookups) {
    RowSet found{.ids = lookups.front().gradient.ids};
    const std::scoped_lock lock(mutex_);
    table_->fetch(found);
    lookups.front().rows = std::move(found.values);
  });
  rows.look_up(0, ids, padding, vectors);
}

std::uint64_t StoredRows::parts() const {
  return (table_->most_rows() * layout_.width * sizeof(float) / kStreamedBytes) + 1;
}

RowSet StoredRows::read_part(std::uint64_t part) const {
  const std::scoped_lock lock(mutex_);
  RowSet rows;
  if (const auto* chain = dynamic_cast<const RowChain*>(table_.get())) {
    // A checkpoint's rows have no numbers, so its parts are ranges of ids.
    const auto take = [&](const RowHead& head, std::span<const float> row) {
      if (!head.has_row()) return;
      rows.ids.push_back(head.id);
      rows.values.insert(rows.values.end(), row.data(), row.data() + layout_.width);
    };
    chain->scan_state(IdRange::of(shard_at(part), parts()),
                      [&](const RowRun& run) { run.for_each(chain->stride(), take); });
    return rows;
  }
  const std::uint64_t first = table_->most_rows() * part / parts();
  const std::uint64_t count = (table_->most_rows() * (part + 1) / parts()) - first;
  if (const auto* exported = dynamic_cast<const ExportedTable*>(table_.get())) {
    exported->read(first, count, rows);
  } else {
    dynamic_cast<const TableInMemory&>(*table_).read(first, count, rows);
  }
  return rows;
}

/// StoredRows with a copy of `count` ids and their rows.
extern "C" char* holdfast_copy_rows(const char* text) {
  return answer(text, [](const Json& arguments) -> Json {
    const TableLayout layout{.width = arguments.at("dim")};
    auto table = std::make_unique<TableInMemory>(
        plain_ids_in(arguments), pointer_in<const float>(arguments.at("vectors")), layout.width);
    return hand_over(std::make_unique<StoredRows>(layout, nullptr, std::move(table)));
  });
}

extern "C" char* holdfast_look_up_stored_rows(const char* text) {
  return answer(text, [](const Json& arguments) {
    const Json& padding = arguments.at("padding");
    handle_in<StoredRows>(arguments.at("rows"))
        .look_up(plain_ids_in(arguments),
                 padding.is_null() ? std::nullopt : std::optional(padding.get<std::int64_t>()),
                 pointer_in<float>(arguments.at("vectors")));
    return Json();
  });
}

/// A handle that owns the part's ids and vectors; null beyond the last part.
extern "C" char* holdfast_read_stored_rows(const char* text) {
  return answer(text, [](const Json& arguments) {
    const auto& stored = handle_in<StoredRows>(arguments.at("rows"));
    const std::uint64_t part = arguments.at("part");
    if (part >= stored.parts()) return Json();
    RowSet rows = stored.read_part(part);
    auto streamed = std::make_unique<StreamedRows>();
    streamed->ids.resize(rows.ids.size());
    std::ranges::transform(rows.ids, streamed->ids.begin(), plain_id_of);
    streamed->values = std::move(rows.values);
    Json found{{"count", rows.ids.size()},
               {"ids", address_of(streamed->ids.data())},
               {"vectors", address_of(streamed->values.data())}};
    found["handle"] = hand_over(std::move(streamed));
    return found;
  });
}

}  // namespace holdfast
