#pragma once

#include <string>
#include <string_view>

namespace holdfast {

/// report.html: the files of report/page/ as one, which draws `history`, a History's JSON.
std::string page_of(std::string_view history);

}  // namespace holdfast
