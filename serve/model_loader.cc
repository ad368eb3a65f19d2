#include "serve/model_loader.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "core/base/hash.h"
#include "core/base/text.h"
#include "core/math/vector.h"
#include "model/model_json.h"
#include "model/predict/chosen_layers.h"
#include "serve/compatibility.h"

namespace holdfast {
namespace {

/// Far more than `predict` holds, since a request cannot share its reads with the next.
constexpr std::uint64_t kHeldTableBytes = std::uint64_t{1} << 30U;

std::string definition_of(const Job& job) {
  return fmt::format("{} {}", job.train.threads, model_json(job));
}

/// A job that has gone back makes other weights at the same steps, so the step does not suffice.
std::string version_of(const Manifest& manifest) {
  return fmt::format("step-{}-{:08x}", manifest.progress.step,
                     static_cast<std::uint32_t>(identity_of(manifest)));
}

std::string version_of(const Publication& exported, const Job& job, std::span<const float> dense) {
  const std::uint64_t digest =
      exported.stamp ^ hash_text(model_json(job)) ^ hash_bytes(std::as_bytes(dense));
  return fmt::format("export-{:08x}", static_cast<std::uint32_t>(digest));
}

void keep_layers(TrainedModel& model, std::span<const std::string> names) {
  try {
    choose_layers(model, names);
  } catch (const InputError& error) {
    throw WrongLayers(error.what());
  }
}

std::uint64_t bytes_of_export(const TrainedModel& model) {
  std::uint64_t bytes = model.layout.whole_size() * sizeof(float);
  for (const TableLayout& table : model.layout.tables) {
    const auto rows =
        static_cast<std::uint64_t>(model.weights.tensors().at(table.name + ".rows").shape[0]);
    bytes += rows * (sizeof(RowId) + (table.width * sizeof(float)));
  }
  return bytes;
}

}  // namespace

std::shared_ptr<const ServedModel> ModelLoader::load(const Publication& publication,
                                                     LoadCause cause) {
  const auto published = time_of(store_, publication);
  ServedModel model = publication.is_checkpoint() ? load_checkpoint(*publication.step, cause)
                                                  : load_whole(publication, cause);
  if (publication.stamp != 0) model.published = published;
  unfinished_.reset();
  was_checkpoint_ = publication.is_checkpoint();
  if (last_) replaced_.push_back(std::move(last_));
  last_ = std::make_shared<const ServedModel>(std::move(model));
  return last_;
}

ServedModel ModelLoader::load_checkpoint(Step step, LoadCause cause) {
  const Manifest manifest = read_manifest(store_, step);
  TrainedModel trained = model_of(store_, manifest);
  keep_layers(trained, settings_.layers);
  ServedModel model{.version = version_of(manifest),
                    .step = step,
                    .origin = trained.weights.origin(),
                    .responders = responders_for(trained, cause)};
  if (live_ && live_->can_advance_to(manifest)) {
    model.weights = advance(*live_, manifest);
  } else {
    if (!unfinished_ || !unfinished_->can_advance_to(manifest)) {
      unfinished_.reset();
      auto fresh = std::make_unique<LiveWeights>(store_, trained.layout);
      require_memory(fresh->bytes_to_load(manifest), model.origin);
      unfinished_ = std::move(fresh);
    }
    model.weights = advance(*unfinished_, manifest);
    live_ = std::move(unfinished_);
  }
  definition_ = definition_of(trained.job);
  return model;
}

std::shared_ptr<WeightReader> ModelLoader::advance(LiveWeights& live, const Manifest& manifest) {
  const std::uint64_t before = live.rows_read();
  std::shared_ptr<WeightReader> weights = live.advance(manifest);
  rows_read_ += live.rows_read() - before;
  return weights;
}

ServedModel ModelLoader::load_whole(const Publication& publication, LoadCause cause) {
  unfinished_.reset();
  TrainedModel trained = settings_.follows ? open_export(store_, publication.folder)
                                           : open_model(store_, settings_.weights, settings_.warn);
  keep_layers(trained, settings_.layers);
  ServedModel model{.step = publication.step,
                    .origin = trained.weights.origin(),
                    .responders = responders_for(trained, cause)};
  if (cause == LoadCause::found) model.weights = weights_by_checkpoint(publication, trained);
  if (!model.weights) {
    // Files that are followed will be replaced, so nothing may stay in them.
    const std::uint64_t held =
        settings_.follows ? std::numeric_limits<std::uint64_t>::max() : kHeldTableBytes;
    if (settings_.follows || last_)
      require_memory(std::min(held, bytes_of_export(trained)), model.origin);
    model.weights = std::make_shared<SharedWeights>(load_weights(trained, held));
    if (!is_still_published(store_, publication))
      throw Error(model.origin + " was replaced while it was being read");
    if (last_ && !all_finite(model.weights->dense().first(trained.layout.size))) {
      throw InputError(model.origin + " has weights that are not finite");
    }
    live_.reset();
  }

  if (const std::optional<Manifest>& manifest = trained.weights.manifest()) {
    model.version = version_of(*manifest);
    model.step = manifest->progress.step;
    model.published = time_of(store_, checkpoint_at(store_, *model.step));
  } else {
    model.version = version_of(publication, trained.job, model.weights->dense());
  }
  definition_ = definition_of(trained.job);
  return model;
}

std::shared_ptr<WeightReader> ModelLoader::weights_by_checkpoint(const Publication& publication,
                                                                 TrainedModel& exported) {
  // Another export of the step that is served already is not the job's work.
  if (!live_ || !publication.step || (!was_checkpoint_ && publication.step == last_->step))
    return nullptr;
  try {
    const Manifest manifest = read_manifest(store_, *publication.step);
    if (!live_->can_advance_to(manifest)) return nullptr;
    TrainedModel saved = model_of(store_, manifest);
    keep_layers(saved, settings_.layers);
    if (model_json(saved.job) != model_json(exported.job) ||
        saved.weights.read_dense(saved.layout) != exported.weights.read_dense(exported.layout)) {
      return nullptr;
    }
    return advance(*live_, manifest);
  } catch (const DamagedCheckpoint&) {
    return nullptr;
  }
}

std::shared_ptr<std::deque<Responder>> ModelLoader::responders_for(const TrainedModel& model,
                                                                   LoadCause cause) const {
  if (last_ && definition_of(model.job) == definition_) return last_->responders;
  auto responders = std::make_shared<std::deque<Responder>>();
  const std::size_t threads = last_ ? last_->responders->size() : settings_.threads(model.job);
  while (responders->size() < threads) responders->emplace_back(model.job, settings_.limits);
  if (!last_ || cause == LoadCause::asked) return responders;
  if (const std::optional<std::string> change =
          breaking_change(last_->responders->front(), responders->front())) {
    throw InputError(fmt::format(
        "the new model in {} {}, which would break clients; SIGHUP takes it up all the same",
        store_.locate(""), *change));
  }
  return responders;
}

void ModelLoader::require_memory(std::uint64_t bytes, const std::string& origin) const {
  const std::uint64_t spare = settings_.memory_to_spare();
  if (bytes <= spare) return;
  throw Error(fmt::format("{} needs {} of memory{}, and there is {} to spare", origin,
                          in_bytes(bytes), last_ ? " beside the model that is served" : "",
                          in_bytes(spare)));
}

bool ModelLoader::tidy() {
  std::erase_if(replaced_, [](const auto& model) { return model.use_count() == 1; });
  const bool has_tidy_tables = !live_ || live_->tidy();
  return has_tidy_tables && replaced_.empty();
}

LoaderFigures ModelLoader::figures() const {
  if (!live_) return {.rows_read = rows_read_};
  return {.rows_read = rows_read_,
          .table_rows = live_->table_rows(),
          .table_bytes = live_->table_bytes()};
}

}  // namespace holdfast
