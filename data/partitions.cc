#include "data/partitions.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "data/features/packer.h"
#include "data/formats/encoding.h"
#include "data/formats/numbers.h"
#include "data/formats/table_layout.h"

namespace holdfast {
namespace {

/// Reads some keys from a file, and gives the others the same field in every record.
class PartitionReader final : public RecordReader {
 public:
  /// `constants` has an item for each key, which is empty if the key is read from the file.
  PartitionReader(const RecordFile& records, Block block, std::span<const Key> keys,
                  std::vector<std::optional<Field>> constants)
      : constants_(std::move(constants)) {
    for (std::size_t i = 0; i < keys.size(); ++i) {
      if (!constants_[i]) own_keys_.push_back(keys[i]);
    }
    reader_ = records.read(block, own_keys_);
  }

  Found next(Record& record) override {
    const Found found = reader_->next(own_);
    if (found != Found::record) return found;
    record.reset(constants_.size());
    record.is_blank = own_.is_blank;
    auto own = own_.fields.begin();
    for (std::size_t i = 0; i < constants_.size(); ++i) {
      if (const std::optional<Field>& constant = constants_[i]) {
        record.fields[i] = *constant;
      } else {
        std::swap(record.fields[i], *own++);
      }
    }
    return found;
  }
  std::string place() const override { return reader_->place(); }
  std::string damage() const override { return reader_->damage(); }

 private:
  std::vector<std::optional<Field>> constants_;
  std::vector<Key> own_keys_;
  std::unique_ptr<RecordReader> reader_;
  Record own_;
};

class PartitionedFile final : public RecordFile {
 public:
  PartitionedFile(std::unique_ptr<RecordFile> records, std::vector<Partition> partitions,
                  const DataFile& file, const TableSpec& table)
      : records_(std::move(records)), file_(file), names_(records_->keys()) {
    std::set<std::string> taken;
    for (const std::string& name : names_) taken.insert(loose_name(name));
    for (Partition& partition : std::views::reverse(partitions)) {
      if (!taken.insert(loose_name(partition.column)).second) continue;
      std::string scratch;
      const bool is_missing = std::ranges::count(table.missing, partition.value) > 0;
      partition.value = is_missing ? "" : std::string(composed(partition.value, scratch));
      partitions_.insert(partitions_.begin(), std::move(partition));
    }
    for (const Partition& partition : partitions_) names_.push_back(partition.column);
  }

  std::string description() const override {
    if (partitions_.empty()) return records_->description();
    return fmt::format("{}, partitioned by {}", records_->description(),
                       fmt::join(std::span(names_).last(partitions_.size()), ", "));
  }
  std::vector<std::string> keys() const override { return names_; }
  bool has(const Key& key) const override { return find(key) != nullptr || records_->has(key); }
  std::string origin_of(const Key& key) const override {
    const Partition* partition = find(key);
    return partition != nullptr ? partition->column : records_->origin_of(key);
  }
  std::optional<Shape> shape(const Key& key) const override {
    return find(key) != nullptr ? std::nullopt : records_->shape(key);
  }
  void add_clues(const Key& key, NumberClues& clues) const override {
    if (find(key) == nullptr) records_->add_clues(key, clues);
  }

  bool answers_to_any_name() const override {
    return partitions_.empty() && records_->answers_to_any_name();
  }
  bool has_parts() const override { return records_->has_parts(); }
  bool has_text_cells() const override { return records_->has_text_cells(); }
  bool has_schema() const override { return records_->has_schema(); }
  bool holds_lists() const override { return records_->holds_lists(); }
  std::optional<std::uint64_t> count() const override { return records_->count(); }
  std::optional<std::uint64_t> records_before(Block block) const override {
    return records_->records_before(block);
  }
  std::uint64_t row_groups() const override { return records_->row_groups(); }
  std::string why_unsplittable() const override { return records_->why_unsplittable(); }
  std::vector<std::string> warnings() const override { return records_->warnings(); }
  void verify(std::uint64_t most_bytes) const override { records_->verify(most_bytes); }

  std::unique_ptr<RecordReader> read(Block block, std::span<const Key> keys) const override {
    std::vector<std::optional<Field>> constants(keys.size());
    bool has_any = false;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const Partition* partition = find(keys[i]);
      if (partition == nullptr) continue;
      constants[i] = field_of(*partition, keys[i]);
      has_any = true;
    }
    if (!has_any) return records_->read(block, keys);
    return std::make_unique<PartitionReader>(*records_, block, keys, std::move(constants));
  }

 private:
  const Partition* find(const Key& key) const {
    const auto found =
        std::ranges::find(partitions_, loose_name(key.name),
                          [](const Partition& partition) { return loose_name(partition.column); });
    return found != partitions_.end() ? &*found : nullptr;
  }

  Field field_of(const Partition& partition, const Key& key) const {
    const std::string& text = partition.value;
    if (text.empty()) return {};
    if (key.use != Key::Use::number) return {.type = Field::Type::texts, .texts = {text}};
    if (const std::optional<double> exact = parse_real(text); exact && key.takes_doubles) {
      return {.type = Field::Type::doubles, .doubles = {*exact}};
    }
    const std::optional<float> number = parse_cell(text, DecimalMark::point);
    if (!number) {
      file_.refuse(fmt::format("has the column {} from its folder's name, and {} is not a number",
                               quoted_excerpt(partition.column), quoted_excerpt(text)));
    }
    return {.type = Field::Type::floats, .floats = {*number}};
  }

  std::unique_ptr<RecordFile> records_;
  const DataFile& file_;
  /// The file's own keys, and then those of `partitions_`.
  std::vector<std::string> names_;
  std::vector<Partition> partitions_;
};

}  // namespace

std::unique_ptr<RecordFile> with_partitions(std::unique_ptr<RecordFile> records,
                                            std::vector<Partition> partitions, const DataFile& file,
                                            const DataSpec& data) {
  return std::make_unique<PartitionedFile>(std::move(records), std::move(partitions), file,
                                           data.table);
}

}  // namespace holdfast
