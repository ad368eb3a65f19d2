// row_driver JOB: updates the first table of a job, for comparison with another framework.
//
// Each line of its input is one step: for each id, the id and then its gradient. It prints the rows
// of ids 0 to 7, on one line, before the first step and after each.

#include <fmt/format.h>

#include <iostream>
#include <numeric>
#include <sstream>

#include "core/job/job_file.h"
#include "core/params/row_table.h"
#include "model/model.h"
#include "tests/support/files.h"

namespace holdfast {
namespace {

void print(const RowTable& table) {
  std::vector<RowId> ids(8);
  std::iota(ids.begin(), ids.end(), 0);
  std::vector<float> rows(ids.size() * table.width());
  table.read(table.version(), ids, rows);
  fmt::print("{}\n", fmt::join(rows, " "));
}

void run(const char* path) {
  const Job job = job_from_json(read_file(path), path);
  RowTable table(job, describe_model(job).layout.tables.at(0), {}, 0);
  print(table);
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    RowSums gradient;
    for (RowId id = 0; words >> id;) {
      gradient.ids.push_back(id);
      gradient.occurrences.push_back(1);
      for (std::size_t i = 0; i < table.width(); ++i) words >> gradient.values.emplace_back();
    }
    table.update(gradient, 1);
    print(table);
  }
}

}  // namespace
}  // namespace holdfast

int main(int argc, char** argv) {
  try {
    if (argc != 2) return 2;
    holdfast::run(argv[1]);
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
