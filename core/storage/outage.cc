#include "core/storage/outage.h"

#include "core/base/error_kind.h"

namespace holdfast {
namespace {

constexpr std::string_view kOutageMark = "; the service is unavailable";

}  // namespace

std::string Outage::marked_as_outage(std::string_view what) {
  return std::string(what).append(tells_of_outage(what) ? "" : kOutageMark);
}

bool tells_of_outage(std::string_view report) {
  return report.find(kOutageMark) != std::string_view::npos;
}

bool is_outage(const std::exception_ptr& error) { return is_error_of<Outage>(error); }

void pass_on_outage(const Error& error) {
  if (const auto* outage = dynamic_cast<const Outage*>(&error)) throw *outage;
}

}  // namespace holdfast
