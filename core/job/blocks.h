#pragma once

#include "core/job/value.h"

namespace holdfast {

/// Replaces each layer whose type is one of `model.blocks` with that block's layers, and drops the
/// blocks: nothing after this knows of them. Throws InputError.
void expand_blocks(Value& root);

}  // namespace holdfast
