#include "report/log_file.h"

#include <fmt/core.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

#include <memory>
#include <mutex>
#include <utility>

#include "core/base/text.h"
#include "core/storage/file_names.h"
#include "report/console.h"

namespace holdfast {
namespace {

class AppendingSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit AppendingSink(Log append) : append_(std::move(append)) {}

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    append_({line.data(), line.size()});
  }
  void flush_() override {}

  Log append_;
};

}  // namespace

Log open_log(ModelDirectory& directory, std::string_view name) {
  Log append = directory.appender(fmt::format("{}/{}.log", kLogsFolder, name));
  if (logs_as_json()) {
    return
        [append = std::move(append), turn = std::make_shared<std::mutex>()](std::string_view line) {
          const std::lock_guard lock(*turn);
          append(json_log_line("INFO", line));
        };
  }
  const auto logger =
      std::make_shared<spdlog::logger>("", std::make_shared<AppendingSink>(std::move(append)));
  logger->set_pattern("%Y-%m-%dT%H:%M:%S.%eZ [%P] %v", spdlog::pattern_time_type::utc);
  logger->set_error_handler([](const std::string&) {});
  return [logger](std::string_view line) { logger->log(spdlog::level::info, printable(line)); };
}

}  // namespace holdfast
