#include <fmt/core.h>

#include "cli/answer_writer.h"
#include "cli/commands.h"
#include "cli/data_option.h"
#include "core/base/text.h"
#include "core/storage/model_directory.h"
#include "model/predict/vector_reader.h"

namespace holdfast {

int vectors_command(const VectorsOptions& options, CommandOutput& output) {
  constexpr std::uint32_t kRecordsInBatch = 256;
  check_output_format(options.format);
  const std::unique_ptr<ModelDirectory> directory = open_model_directory(options.model_dir);
  TrainedModel model = open_model(*directory, options.weights, warn_aloud);
  model.job = with_overrides(model.job, options.overrides);
  const TableField field = find_table_field(model.job, options.layer, options.feature);
  VectorReader reader(model, field, options.columns, options.kept);

  Job job = reader.input_job();
  job.data.eval = source_from_flags(options.data, job, job);
  require_columns(job, reader.columns(),
                  fmt::format("--column says where the values of features.{} are", field.name()));
  require_columns(job, options.kept, "--keep asks for it");
  survey_aloud(job);
  const std::unique_ptr<Dataset> data = open_dataset(job, Split::eval);
  output.complain(
      printable(fmt::format("looking features.{} up in table {} of the {} weights, {}",
                            field.name(), field.table.name, model.name, model.weights.origin())));

  AnswerWriter writer(options.format, reader.answers(), output);
  std::vector<Batch> room(reader.batches_at_once());
  bool has_reader = true;
  for (SliceRequest request{.examples = kRecordsInBatch}; has_reader && !request.from.dry;) {
    const std::span<Batch> batches = read_batches(*data, request, room);
    reader.prepare(batches);
    for (std::size_t index = 0; has_reader && index < batches.size(); ++index) {
      has_reader = writer.add(batches[index], reader.answer(index));
    }
  }
  writer.finish(reader.unknown_ids().counts());
  return kFinished;
}

}  // namespace holdfast
