#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <optional>

#include "cli/commands.h"
#include "cli/data_option.h"
#include "cli/parquet_predictions.h"
#include "core/base/text.h"
#include "core/storage/model_directory.h"
#include "core/storage/url.h"
#include "data/series/series_dataset.h"
#include "data/series/series_windows.h"
#include "model/predict/prediction_text.h"
#include "model/predict/trained_model.h"
#include "report/cadence.h"

namespace holdfast {
namespace {

/// For a format that is of no use without its end.
void write_whole(std::span<const std::byte> bytes, CommandOutput& output) {
  if (!output.print({reinterpret_cast<const char*>(bytes.data()), bytes.size()})) {
    throw Error("cannot write the predictions: their reader has gone");
  }
}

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
  if (options.format == "parquet" && ::isatty(STDOUT_FILENO) != 0) {
    throw InputError("Parquet is not for a terminal: add `> predictions.parquet`");
  }
  const std::unique_ptr<ModelDirectory> directory = open_model_directory(options.model_dir);
  const TrainedModel model = open_model(*directory, options.weights, warn_aloud);
  Predictor predictor(with_overrides(model.job, options.overrides), load_weights(model),
                      {.every_window = options.every_window, .actual = options.actual});
  const std::unique_ptr<Store> gallery =
      options.draw.empty() ? nullptr : open_gallery(options.draw);
  if (gallery) predictor.enable_drawing();
  Job job = predictor.input_job();
  job.data.eval = source_from_flags(options.data, job, model.job);

  // Standard output is for the predictions alone.
  const std::unique_ptr<Dataset> data = open_examples(job, options.every_window, output);
  output.complain(
      fmt::format("predicting with the {} weights, {}", model.name, model.weights.origin()));
  const TextFormat format = options.format == "csv" ? TextFormat::csv : TextFormat::json_lines;
  output.print(header_line(format, predictor.answers()));
  std::optional<ParquetPredictions> parquet;
  if (options.format == "parquet") {
    parquet.emplace(predictor.answers(),
                    [&](std::span<const std::byte> bytes) { write_whole(bytes, output); });
  }
  std::vector<Batch> batches(predictor.batches_at_once());
  std::uint64_t examples = 0;
  Omissions omitted;
  Instant last_line = Instant::clock::now();
  for (SliceRequest request{.examples = predictor.batch_size()}; !request.from.dry;) {
    std::size_t count = 0;
    while (count < batches.size() && !request.from.dry)
      request.from = data->read(request, batches[count++]);
    predictor.prepare(std::span(batches).first(count));
    std::string lines;
    for (std::size_t index = 0; index < count; ++index) {
      predictor.predict(index);
      if (parquet) {
        parquet->add(batches[index]);
      } else {
        append_lines(format, predictor.answers(), batches[index], lines);
      }
      if (gallery) {
        draw(predictor, batches[index], examples + omitted.total(), options.draw_score, *gallery);
      }
      examples += batches[index].size;
      omitted += batches[index].omitted;
    }
    if (!output.print(lines)) break;
    if (Instant::clock::now() - last_line < kLineEvery) continue;
    last_line = Instant::clock::now();
    output.complain(counted(examples, "example") + " so far");
  }
  if (parquet) parquet->finish();
  if (gallery) {
    output.complain(
        fmt::format("drew {} in {}", counted(examples, "image"), printable(options.draw)));
  }
  for (const std::string& line : unknown_ids_report(predictor.unknown_ids().counts())) {
    output.complain(line);
  }
  if (omitted.total() > 0) {
    output.complain(fmt::format("warning: {} got a line without values ({} damaged)",
                                counted(omitted.total(), "skipped record"),
                                with_commas(omitted.damaged)));
  }
  return kFinished;
}

}  // namespace holdfast
