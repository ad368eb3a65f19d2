#include "storage/files.h"

#include "storage/local_files.h"

namespace holdfast {

std::unique_ptr<Files> make_files() { return std::make_unique<LocalFiles>(); }

}  // namespace holdfast
