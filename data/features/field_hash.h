#pragma once

#include "core/base/random.h"
#include "data/record.h"

// Both add a field's values to a hash. Stored holdouts depend on them, so they may never change.

namespace holdfast {

/// Equal values give one hash in every format and spelling.
RandomKey with_field(RandomKey hash, const Field& field, Key::Use use);
/// For `data.exact_spelling`: the values count as their format gives them.
RandomKey with_exact_field(RandomKey hash, const Field& field);

}  // namespace holdfast
