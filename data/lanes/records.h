#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <vector>

#include "data/data_file.h"
#include "data/formats/idx.h"

namespace holdfast {

/// The raw records of an IDX file, in any order. A gzipped file is inflated into memory; a plain
/// one stays on disk, unless it is a small file of records too short to be worth a system call.
class Records {
 public:
  /// `reader` must be at the first record of `file`, which must outlive this.
  Records(const DataFile& file, IdxReader& reader);

  /// Valid until the next call. Throws Error if the file cannot be read.
  const std::byte* at(std::uint64_t number);
  /// Asks the processor for a record that will be wanted soon.
  void prefetch(std::uint64_t number) const;

 private:
  struct Free {
    void operator()(std::byte* memory) const { std::free(memory); }
  };

  const DataFile& file_;
  IdxHeader header_;
  /// Every record, or null if they are read one by one into `record_`.
  std::unique_ptr<std::byte, Free> all_;
  std::vector<std::byte> record_;
};

}  // namespace holdfast
