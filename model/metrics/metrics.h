#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "core/provider/description.h"
#include "core/provider/score.h"
#include "model/metrics/head_sums.h"

namespace holdfast {

/// "loss", without the L2 penalty, and then each head's scores: its own loss if there are several,
/// and its metrics. There are sums for each head.
std::vector<Score> scores_of(std::span<const Head> heads, std::span<const HeadSums> sums);

/// Which way a score of this name, "METRIC" or "HEAD_METRIC", gets better.
Goal goal_of(std::string_view score);

}  // namespace holdfast
