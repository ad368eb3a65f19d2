#include "cli/export.h"

#include "base/error.h"

namespace holdfast {

int export_command(const ExportOptions& /*options*/) { throw Error("not written yet"); }

}  // namespace holdfast
