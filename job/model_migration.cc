#include "job/migration.h"

namespace holdfast {

void write_out_format_1_model(Value& /*root*/) {}

}  // namespace holdfast
