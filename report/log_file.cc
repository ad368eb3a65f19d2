#include "report/log_file.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>

#include <memory>

#include "base/text.h"

namespace holdfast {

Log open_log(const std::filesystem::path& file) {
  std::shared_ptr<spdlog::logger> logger;
  try {
    logger = std::make_shared<spdlog::logger>(
        "", std::make_shared<spdlog::sinks::basic_file_sink_mt>(file.string()));
  } catch (const spdlog::spdlog_ex&) {
    return [](std::string_view) {};
  }
  logger->set_pattern("%Y-%m-%dT%H:%M:%S.%eZ [%P] %v", spdlog::pattern_time_type::utc);
  logger->set_error_handler([](const std::string&) {});
  logger->flush_on(spdlog::level::info);
  return [logger](std::string_view line) { logger->log(spdlog::level::info, printable(line)); };
}

}  // namespace holdfast
