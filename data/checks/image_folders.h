#pragma once

#include "data/checks/sample_check.h"

namespace holdfast {

/// For a source of images' files. It adds a problem if more of them cannot be read, for their
/// format, than the job may skip; and one if the training data's first folders are no classes.
void check_image_folders(const RecordSource& source, const Job& job, Split split,
                         Verdicts& verdicts);

}  // namespace holdfast
