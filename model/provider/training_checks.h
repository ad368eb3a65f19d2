#pragma once

#include "core/job/job.h"

namespace holdfast {

/// Throws InputError, with a remedy, if training would give a wrong model although every shape
/// fits. A job that began in format 1 passes, since it must resume.
void require_sound_training(const Job& job);

}  // namespace holdfast
