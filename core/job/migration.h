#pragma once

#include "core/job/value.h"

// A job that began in format 1 keeps that format's defaults, or it would resume on other rows and
// predict differently. These functions write the defaults out as keys, wherever a document does not
// set them. The document is a stored job or a user's job file, and has not been validated yet.

namespace holdfast {

void write_out_format_1_init(Value& root);
void write_out_format_1_data(Value& root);
void write_out_format_1_model(Value& root);

}  // namespace holdfast
