#include "tests/formats/parquet_samples.h"

#include <array>
#include <numeric>

#include "core/base/random.h"
#include "data/columns/column_file.h"

namespace holdfast {

std::string parquet_bytes(const std::vector<std::size_t>& groups, std::int64_t first) {
  const auto rows = static_cast<std::int64_t>(std::reduce(groups.begin(), groups.end()));
  std::vector<std::int64_t> ids;
  std::string names;
  std::vector<std::int64_t> name_edges{0};
  std::vector<std::uint8_t> lacks_name;
  std::vector<double> halves;
  std::vector<std::int64_t> list_edges{0};
  std::vector<std::uint64_t> noise;
  for (std::int64_t id = first; id < first + rows; ++id) {
    ids.push_back(id);
    name_edges.push_back(std::ssize(names += "n" + std::to_string(id % 10)));
    lacks_name.push_back(id % 10 == 3 ? 1 : 0);
    halves.insert(halves.end(), id % 3, static_cast<double>(id) / 2);
    list_edges.push_back(std::ssize(halves));
    noise.push_back(RandomKey(1).bits(id));
  }
  using Type = ColumnView::Type;
  const std::array views{
      ColumnView{.type = Type::int64, .values = ids.data()},
      ColumnView{.values = names.data(),
                 .is_missing = lacks_name.data(),
                 .text_begins = name_edges.data(),
                 .text_ends = name_edges.data() + 1},
      ColumnView{.type = Type::float64, .values = halves.data(), .list_offsets = list_edges.data()},
      ColumnView{.type = Type::uint64, .values = noise.data()}};

  std::string file;
  const auto append = [&](std::span<const std::byte> bytes) {
    file.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  };
  const auto writer =
      make_parquet_writer({.names = {"id", "name", "halves", "noise"}, .write = append});
  std::size_t begin = 0;
  for (const std::size_t size : groups) {
    writer->write(views, begin, begin + size);
    begin += size;
  }
  writer->finish("");
  return file;
}

}  // namespace holdfast
