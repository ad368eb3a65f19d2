#pragma once

#include "core/job/data_spec.h"
#include "data/formats/pixels.h"

// What a viewer does with an image's stored pixels.

namespace holdfast {

/// Moves the pixels as their `orientation` says, which stays as it is.
void turn_upright(Pixels& pixels);

/// Blends the colours with the background by their alpha, if they have one. The channel remains.
void lay_on(ImageBackground background, Pixels& pixels);

}  // namespace holdfast
