#pragma once

#include <string>

#include "report/history.h"

namespace holdfast {

/// The job's present state in Prometheus's text format, version 0.0.4.
std::string to_prometheus(const History& history);

}  // namespace holdfast
