#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "data/batch.h"
#include "data/checks/sample_check.h"
#include "data/features/packer.h"

namespace holdfast {

/// Counts one feature's boxes in a sample. Each piece may be noted by another thread. `feature`
/// must outlive it.
class BoxCensus {
 public:
  /// `first_key` is the place of the feature's first field in a record.
  BoxCensus(const FeatureSpec& feature, std::size_t first_key, std::size_t pieces);

  /// Counts the boxes of `record`, which must be an example.
  void note(std::size_t piece, const Record& record);

  /// Adds a problem if there was no box at all, and warnings of what is left out. `open` is one of
  /// the files, and `of_sample` is like "of 292 records in data.train".
  void conclude(const OpenFile& open, std::string_view of_sample, Verdicts& verdicts) const;

 private:
  struct Piece {
    std::uint64_t boxes = 0;
    Omissions omitted;
  };

  std::string why_none(const OpenFile& open) const;

  const FeatureSpec& feature_;
  std::size_t first_key_;
  std::vector<Key> keys_;
  std::unique_ptr<Packer> packer_;
  std::vector<Piece> pieces_;
};

}  // namespace holdfast
