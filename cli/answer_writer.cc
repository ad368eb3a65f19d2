#include "cli/answer_writer.h"

#include <fmt/core.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/text.h"
#include "report/cadence.h"

namespace holdfast {

void check_output_format(std::string_view format) {
  if (format == "parquet" && ::isatty(STDOUT_FILENO) != 0) {
    throw InputError("Parquet is not for a terminal: add `> predictions.parquet`");
  }
}

AnswerWriter::AnswerWriter(std::string_view format, std::span<const Answer> answers,
                           CommandOutput& output)
    : format_(format == "csv" ? TextFormat::csv : TextFormat::json_lines),
      answers_(answers),
      output_(output) {
  output.print(header_line(format_, answers));
  if (format != "parquet") return;
  parquet_.emplace(answers, [&output](std::span<const std::byte> bytes) {
    // Parquet is of no use without its end.
    if (!output.print({reinterpret_cast<const char*>(bytes.data()), bytes.size()})) {
      throw Error("cannot write the predictions: their reader has gone");
    }
  });
}

bool AnswerWriter::add(const Batch& records, const Batch& lines) {
  examples_ += records.size;
  omitted_ += records.omitted;
  text_.clear();
  if (parquet_) {
    parquet_->add(lines);
  } else {
    append_lines(format_, answers_, lines, text_);
  }
  if (!output_.print(text_)) return false;
  if (Instant::clock::now() - last_line_ >= kLineEvery) {
    last_line_ = Instant::clock::now();
    output_.complain(counted(examples_, "example") + " so far");
  }
  return true;
}

void AnswerWriter::finish(std::span<const IdCount> ids) {
  if (parquet_) parquet_->finish();
  for (const std::string& line : unknown_ids_report(ids)) output_.complain(line);
  if (omitted_.total() > 0) {
    output_.complain(fmt::format("warning: {} got a line without values ({} damaged)",
                                 counted(omitted_.total(), "skipped record"),
                                 with_commas(omitted_.damaged)));
  }
}

}  // namespace holdfast
