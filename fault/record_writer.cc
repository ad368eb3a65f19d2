#include "fault/record_writer.h"

#include "core/base/error.h"

namespace holdfast {
namespace {

constexpr Duration kRetryAfter = std::chrono::milliseconds(250);

}  // namespace

void RecordWriter::flush() {
  if (is_writing_ || is_closed_ || durable_ == latest_ || context_.now() < retry_at_) return;
  is_writing_ = true;
  context_.runtime.run(
      Background::small_io,
      [&context = context_, text = to_json(record_)] {
        write_record(context.store, context.config.term, text);
      },
      [this, entry = latest_](const std::exception_ptr& error) {
        is_writing_ = false;
        error_ = error ? message_of(error) : "";
        if (error) {
          retry_at_ = context_.now() + kRetryAfter;
        } else {
          durable_ = entry;
        }
        on_written_();
      });
}

}  // namespace holdfast
