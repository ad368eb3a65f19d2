#include <fmt/core.h>

#include <algorithm>

#include "cli/answer_writer.h"
#include "cli/commands.h"
#include "cli/data_option.h"
#include "core/base/text.h"
#include "core/storage/model_directory.h"
#include "core/storage/url.h"
#include "data/series/series_dataset.h"
#include "data/series/series_windows.h"
#include "model/predict/chosen_layers.h"
#include "model/predict/kept_columns.h"
#include "model/predict/trained_model.h"

namespace holdfast {
namespace {

std::unique_ptr<Dataset> open_examples(Job& job, bool every_window, Console& console) {
  if (!job.data.window) {
    survey_aloud(job);
    return open_dataset(job, Split::eval);
  }
  if (!every_window && reads_future(job)) {
    console.complain(fmt::format(
        "the model reads features of the future, so each series is forecast for its last {}",
        counted(job.data.window->horizon, "row")));
  }
  return open_forecasts(job, warn_aloud, every_window);
}

std::unique_ptr<Store> open_gallery(const std::string& folder) {
  std::unique_ptr<ModelDirectory> gallery = open_model_directory(folder);
  try {
    gallery->check_usable();
  } catch (const InputError& error) {
    throw InputError(fmt::format("--draw {}: {}", printable(folder), error.what()));
  }
  return gallery;
}

/// Each file is named for its record, as the lines are numbered. So many came before the batch.
void draw(Predictor& predictor, const Batch& batch, std::uint64_t records, double least_score,
          Store& gallery) {
  // A bucket would take a cached file later, and tell nobody if it could not.
  const Durability durability =
      is_url(gallery.locate("")) ? Durability::synced : Durability::cached;
  for (std::size_t example = 0; example < batch.size; ++example) {
    const auto gaps = std::ranges::upper_bound(batch.gaps, example) - batch.gaps.begin();
    gallery.write_text(fmt::format("record-{:06}.png", records + example + gaps + 1),
                       predictor.draw(example, least_score), durability);
  }
}

}  // namespace

int predict_command(const PredictOptions& options, CommandOutput& output) {
  check_output_format(options.format);
  const std::unique_ptr<ModelDirectory> directory = open_model_directory(options.model_dir);
  TrainedModel model = open_model(*directory, options.weights, warn_aloud);
  model.job = with_overrides(model.job, options.overrides);
  const Job known = with_kept_columns(model.job, options.kept);
  choose_layers(model, options.layers);
  Predictor predictor(with_kept_columns(model.job, options.kept), load_weights(model),
                      {.every_window = options.every_window, .actual = options.actual});
  const std::unique_ptr<Store> gallery =
      options.draw.empty() ? nullptr : open_gallery(options.draw);
  if (gallery) predictor.enable_drawing();
  Job job = predictor.input_job();
  job.data.eval = source_from_flags(options.data, job, known);
  require_columns(job, options.kept, "--keep asks for it");

  // Standard output is for the predictions alone.
  const std::unique_ptr<Dataset> data = open_examples(job, options.every_window, output);
  output.complain(
      fmt::format("predicting with the {} weights, {}", model.name, model.weights.origin()));
  AnswerWriter writer(options.format, predictor.answers(), output);
  std::vector<Batch> room(predictor.batches_at_once());
  bool has_reader = true;
  for (SliceRequest request{.examples = predictor.batch_size()}; has_reader && !request.from.dry;) {
    const std::span<Batch> batches = read_batches(*data, request, room);
    predictor.prepare(batches);
    for (std::size_t index = 0; has_reader && index < batches.size(); ++index) {
      predictor.predict(index);
      if (gallery) draw(predictor, batches[index], writer.records(), options.draw_score, *gallery);
      has_reader = writer.add(batches[index], batches[index]);
    }
  }
  if (gallery) {
    output.complain(
        fmt::format("drew {} in {}", counted(writer.examples(), "image"), printable(options.draw)));
  }
  writer.finish(predictor.unknown_ids().counts());
  return kFinished;
}

}  // namespace holdfast
