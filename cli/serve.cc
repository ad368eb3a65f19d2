#include "cli/serve.h"

#include "base/error.h"

namespace holdfast {

int serve_command(const ServeOptions& /*options*/) { throw Error("not written yet"); }

}  // namespace holdfast
