#include "job/migration.h"

namespace holdfast {

void write_out_format_1_data(Value& /*root*/) {}

}  // namespace holdfast
