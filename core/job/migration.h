#pragma once

#include "core/job/value.h"

// A job that began in format 1 keeps that format's defaults, or it would resume on other rows and
// predict otherwise. These write them out as keys, wherever a document does not set the key. The
// document is a stored job or a user's job file, and may be wrong in any way: reading it comes
// next.

namespace holdfast {

void write_out_format_1_init(Value& root);
void write_out_format_1_data(Value& root);
void write_out_format_1_model(Value& root);

}  // namespace holdfast
