#pragma once

#include <memory>

#include "data/dataset.h"
#include "model/trainable.h"

namespace holdfast {

/// Reads `data` ahead on a thread of its own, and has `model` stage each batch on another, so that
/// a GPU waits for neither. It guesses that the lanes will be asked for in the order of the last
/// step, each from where it left off. A wrong guess costs time, and changes no batch and no error.
///
/// The caller computes each batch before it reads the next. `model` must outlive the prefetcher.
std::unique_ptr<Dataset> make_prefetcher(std::unique_ptr<Dataset> data, Trainable& model);

}  // namespace holdfast
