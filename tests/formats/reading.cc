#include "tests/formats/reading.h"

#include <fmt/core.h>

#include "core/base/error.h"

namespace holdfast {
namespace {

class FileInMemory final : public ReadableFile {
 public:
  explicit FileInMemory(std::string bytes) : bytes_(std::move(bytes)) {}

  std::uint64_t size() const override { return bytes_.size(); }
  void read(std::uint64_t offset, std::span<std::byte> bytes) const override {
    expect(offset <= size() && bytes.size() <= size() - offset, "readers stay within the file");
    bytes_.copy(reinterpret_cast<char*>(bytes.data()), bytes.size(), offset);
  }

 private:
  std::string bytes_;
};

void append(const Field& field, std::string& line) {
  if (field.type == Field::Type::absent) line += '-';
  for (std::size_t i = 0; i < field.size(); ++i) {
    if (i > 0) line += ' ';
    if (field.is_sparse) line += fmt::format("{}:", field.indices.at(i));
    if (field.type == Field::Type::floats) line += fmt::format("{}", field.floats.at(i));
    if (field.type == Field::Type::integers) line += std::to_string(field.integers.at(i));
    if (field.type == Field::Type::texts) line += field.texts.at(i);
  }
}

}  // namespace

DataFile file_of(std::string bytes, std::string key, std::string path) {
  return {std::make_unique<FileInMemory>(std::move(bytes)), std::move(key), std::move(path)};
}

Transcript read_all(const RecordFile& file, const std::vector<Key>& keys, std::uint64_t blocks) {
  if (!file.why_unsplittable().empty()) blocks = 1;
  Transcript lines;
  Record record;
  for (std::uint64_t index = 0; index < blocks; ++index) {
    const std::unique_ptr<RecordReader> reader = file.read({index, blocks}, keys);
    for (auto found = reader->next(record); found != RecordReader::Found::end;
         found = reader->next(record)) {
      if (found == RecordReader::Found::damage) {
        lines.push_back(reader->place() + ": " + reader->damage());
        continue;
      }
      std::string& line = lines.emplace_back();
      for (std::size_t i = 0; i < keys.size(); ++i) {
        if (i > 0) line += '|';
        append(record.fields.at(i), line);
      }
    }
  }
  return lines;
}

Transcript read_all(std::string bytes, const std::vector<Key>& keys, const TableSpec& table,
                    std::uint64_t blocks) {
  const DataFile file = file_of(std::move(bytes));
  const DataSpec data{.table = table};
  return read_all(*open_records(file, data), keys, blocks);
}

std::string refusal_of(std::string bytes, const std::vector<Key>& keys, const TableSpec& table,
                       std::uint64_t blocks) {
  try {
    read_all(std::move(bytes), keys, table, blocks);
  } catch (const InputError& error) {
    return error.what();
  }
  return {};
}

}  // namespace holdfast
