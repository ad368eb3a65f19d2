#pragma once

#include <string_view>

#include "core/storage/store.h"

namespace holdfast {

/// Copies in bounded memory, and syncs the copy. It blocks, and throws Error.
void copy_file(const Store& from, std::string_view name, Store& to, std::string_view new_name);

}  // namespace holdfast
