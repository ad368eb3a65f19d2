#pragma once

#include <vector>

#include "core/base/rows.h"
#include "core/base/thread_pool.h"

namespace holdfast {

/// The gradients of a model's tables, by table; none at all if no example went into them.
using TableSums = std::vector<RowSums>;

/// Adds `other` to `sum`, id by id. An id that only one of them has keeps its bytes, as an empty
/// slice leaves the dense sum alone. `spare` is working memory.
void add_to(TableSums& sum, const TableSums& other, RowSums& spare,
            const ThreadPool& threads = ThreadPool());

}  // namespace holdfast
