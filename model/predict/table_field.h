#pragma once

#include <cstddef>
#include <string>

#include "core/job/job.h"
#include "core/params/layout.h"

namespace holdfast {

/// One field of an id feature, and a table in which the model looks it up.
struct TableField {
  /// The layer that does so. It may share the table of another.
  std::string layer;
  TableLayout table;
  FeatureSpec feature;
  std::size_t field = 0;

  /// The feature's name, and a dot and the key if it has several fields.
  std::string name() const;
};

/// `feature` is "FEATURE", "FEATURE.KEY" or a key. Either name may be empty, which means any.
/// Throws InputError, listing the choices, unless exactly one fits.
TableField find_table_field(const Job& job, const std::string& layer, const std::string& feature);

}  // namespace holdfast
