#include "fault/checkpointer.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "checkpoint/catalogue.h"
#include "checkpoint/row_chain.h"
#include "checkpoint/shard_file.h"
#include "core/base/text.h"
#include "core/params/optimizer.h"

namespace holdfast {
namespace {

/// Training that has stood still for this long may never reach a step that the lead shard picks.
constexpr Duration kStandstill = 3 * kHeartbeat;

std::set<Step> without(std::set<Step> steps, const std::set<Step>& others) {
  for (const Step step : others) steps.erase(step);
  return steps;
}

std::vector<std::uint64_t> ancestors_after(const Manifest& manifest) {
  std::vector<std::uint64_t> ancestors = manifest.ancestors;
  if (ancestors.size() >= kMostAncestors) ancestors.erase(ancestors.begin());
  ancestors.push_back(identity_of(manifest));
  return ancestors;
}

}  // namespace

Checkpointer::Checkpointer(Context& context, EventLog& event_log, RecordWriter& record_writer,
                           Recipe recipe, std::set<Step> published,
                           std::function<bool(Step)> is_pinned, std::function<void()> on_change)
    : context_(context),
      events_(event_log),
      record_writer_(record_writer),
      recipe_(std::move(recipe)),
      is_pinned_(std::move(is_pinned)),
      on_change_(std::move(on_change)),
      published_(without(std::move(published), record_writer.record().damaged)),
      // Tickets must differ from an earlier master's.
      order_{.ticket = static_cast<Ticket>(context.config.self())},
      settled_(newest()),
      settled_at_(context.now()) {
  if (context.config.job.eval.every_epochs || context.config.job.data.follow) read_places();
  if (newest() == 0 || !context.config.has_tables()) return;
  try {
    const Manifest manifest = read_manifest(context.store, newest());
    chain_ = manifest.rows;
    ancestors_ = ancestors_after(manifest);
  } catch (const Error& error) {
    context.log(fmt::format("the next checkpoint will have all rows: {}", error.what()));
  }
}

Checkpointer::EpochPosition Checkpointer::place_in(const Progress& progress) {
  const Cursor start{.epoch = progress.epoch};
  return {
      .epochs = progress.epoch,
      .ends_epoch = std::ranges::count(progress.cursors, start) == std::ssize(progress.cursors)};
}

Checkpointer::EpochPosition Checkpointer::place_of(Step step) const {
  const auto found = places_.find(step);
  return found == places_.end() ? EpochPosition{} : found->second;
}

void Checkpointer::read_places() {
  for (const Step step : std::vector(published_.rbegin(), published_.rend())) {
    try {
      places_[step] = place_in(read_manifest(context_.store, step).progress);
    } catch (const DamagedCheckpoint& damage) {
      mark_damaged(step, damage.what());
    }
  }
  settled_ = newest();
}

std::span<const RowFileSet> Checkpointer::chain() const {
  const bool is_sound =
      !chain_.empty() && chain_.back().step == newest() && chain_.front().step > distrusted_;
  return is_sound ? chain_ : std::span<const RowFileSet>();
}

bool Checkpointer::extends_chain() const {
  const Job& job = context_.config.job;
  // Merges keep the changes in a followed job's chain from outweighing what they change.
  if (job.data.follow) return !chain().empty() && chain().size() < job.checkpoint.max_chain;
  return is_worth_extending(chain(), job.checkpoint);
}

bool Checkpointer::advance(const Overview& overview, View view) {
  if (!is_publishing_) merger_.adopt(chain_);
  if (overview.is_whole) {
    // A wait for data puts no work at risk, and so brings no checkpoint nearer.
    if (context_.config.job.data.follow && overview.is_at_limit && overview.step() == newest())
      settled_at_ = context_.now();
    if (std::exchange(last_step_, overview.step()) != last_step_) last_step_at_ = context_.now();
    if (ordered_in_ == view) settle(overview);
    review_demands(overview);
  }
  if (is_writing(overview)) {
    watch_write();
    return false;
  }
  writing_since_.reset();

  SaveOrder wanted = wanted_order(overview);
  const bool is_outstanding = ordered_in_ == view;
  if (is_outstanding && wanted.every == order_.every && wanted.exactly == order_.exactly) {
    return false;
  }
  // Once an order has been acted on it runs its course, unless training stops short of its step.
  const bool is_taken = overview.is_whole && overview.lead().save.ticket == order_.ticket;
  if (is_outstanding && is_taken && !wanted.exactly) return false;
  // The ticket stays if only the step is brought forward, in case the order is taken meanwhile.
  const bool is_same = is_outstanding && !wanted.exactly && !order_.exactly;
  wanted.ticket = is_same ? order_.ticket : successor(order_.ticket);
  wanted.since = extends_chain() ? newest() : 0;
  order_ = wanted;
  ordered_in_ = view;
  return true;
}

void Checkpointer::watch_write() {
  last_writing_ = context_.now();
  if (!writing_since_) writing_since_ = last_writing_;
  const Duration limit = from_seconds(context_.config.job.cluster.stuck_seconds);
  if (last_writing_ - *writing_since_ < limit || warned_of_ == writing_since_) return;
  warned_of_ = writing_since_;
  events_.warn(
      fmt::format("a checkpoint is still being written after {} (cluster.stuck_seconds); "
                  "until it is whole, the job would resume from step {}",
                  to_string(limit), newest()));
}

std::optional<Duration> Checkpointer::interval() const {
  const CheckpointSpec& spec = context_.config.job.checkpoint;
  if (spec.every_seconds) return from_seconds(*spec.every_seconds);
  return spec.every_steps ? std::nullopt : std::optional(default_interval_.next());
}

void Checkpointer::note_cost(std::uint64_t row_bytes) {
  const Job& job = context_.config.job;
  if (job.checkpoint.every_seconds || job.checkpoint.every_steps) return;
  const ParameterLayout& layout = context_.config.model.layout;
  const std::uint64_t bytes =
      row_bytes + ((layout.size + Optimizer(job, layout).state_floats()) * sizeof(float));
  const Instant now = context_.now();
  const Duration took = now - writing_since_.value_or(now);
  default_interval_.on_saved(bytes, took, now);
  const Duration target = default_interval_.target();
  if (target == CheckpointInterval::kShortest || std::exchange(has_announced_interval_, true))
    return;
  events_.say(fmt::format(
      "a checkpoint of {} took {}, so the time between them grows to {} (checkpoint.every_seconds)",
      in_bytes(bytes), to_string(took), to_string(target)));
}

SaveOrder Checkpointer::wanted_order(const Overview& overview) {
  const Job& job = context_.config.job;
  const CheckpointSpec& spec = job.checkpoint;
  const Instant now = context_.now();
  const std::optional<Duration> every = interval();
  const bool is_due =
      (every && now - settled_at_ > *every) ||
      (early_save_after_ && now - settled_at_ > *early_save_after_ && settled_ == origin_);
  if (met_ == demanded_ && !is_due) {
    SaveOrder standing;
    if (spec.every_steps) standing.every.push_back(*spec.every_steps);
    if (context_.config.evaluates_periodically() && job.eval.every_steps)
      standing.every.push_back(*job.eval.every_steps);
    return standing;
  }
  const bool stands_still =
      overview.has_one_version && overview.step() > settled_ &&
      (overview.is_finished || overview.is_at_limit || now - last_step_at_ > kStandstill);
  return stands_still ? SaveOrder{.exactly = overview.step()} : SaveOrder{.every = {1}};
}

void Checkpointer::settle(const Overview& overview) {
  const SaveStatus& lead = overview.lead().save;
  if (lead.ticket != order_.ticket) return;
  for (const ShardReport* shard : overview.shards) {
    const bool has_acted =
        order_.exactly ? shard->save.ticket == order_.ticket : shard->progress->step >= lead.step;
    if (!has_acted || shard->save.writing) return;
  }
  ordered_in_ = View::none;
  if (lead.step <= newest()) return;

  Manifest manifest{.recipe = recipe_, .progress = lead.progress};
  RowFileSet layer{.step = lead.step};
  for (const ShardReport* shard : overview.shards) {
    // A shard that had passed the step, or was busy with an earlier master's order, saved nothing.
    if (shard->save.progress.step != lead.step) continue;
    if (!shard->save.error.empty()) return discard(lead.step, shard->save.error);
    if (shard->save.file) manifest.shards.push_back(*shard->save.file);
    std::ranges::copy(shard->save.row_files, std::back_inserter(layer.files));
  }
  if (manifest.shards.size() == overview.shards.size() && link_rows(std::move(layer), manifest)) {
    publish(std::move(manifest));
  }
}

// A shard may have acted on an earlier order than the lead's, with another `since`.
bool Checkpointer::link_rows(RowFileSet layer, Manifest& manifest) const {
  if (layer.files.empty()) return true;
  manifest.rows = extend_chain(chain(), std::move(layer)).value_or(std::vector<RowFileSet>());
  return !manifest.rows.empty() && manifest.rows.size() <= context_.config.job.checkpoint.max_chain;
}

void Checkpointer::publish(Manifest manifest) {
  const Step step = manifest.progress.step;
  std::set<Step> kept = published_;
  kept.insert(step);
  while (kept.size() > context_.config.job.checkpoint.keep) kept.erase(kept.begin());
  std::ranges::copy_if(published_, std::inserter(kept, kept.end()), is_pinned_);

  // The checkpoints that the history has yet to take in are pinned, and so among those kept.
  if (const EvalHistory& eval_history = record_writer_.record().eval_history;
      eval_history.best || context_.config.evaluates_periodically()) {
    manifest.eval_history = to_json(eval_history);
  }

  if (context_.config.job.data.follow)
    manifest.segments = to_json(without_listings(record_writer_.record().segments));
  // Also for a layer with all rows, or its readers would need memory for a second table.
  if (!chain().empty()) manifest.ancestors = ancestors_;

  is_publishing_ = true;
  const std::vector<std::uint64_t> ancestors = ancestors_after(manifest);
  const EpochPosition place = place_in(manifest.progress);
  const std::vector<RowFileSet> rows = manifest.rows;
  context_.runtime.run(
      Background::bulk_io,
      [&context = context_, manifest = std::move(manifest), kept, spared = merger_.files()] {
        // The files may have been pruned since, or be on a disk that only their server can see.
        require_shards(context.store, manifest);
        write_manifest(context.store, manifest);
        try {
          prune_checkpoints(context.store, manifest, kept, spared);
        } catch (const Error& error) {
          context.log(error.what());  // The next checkpoint tries again.
        }
      },
      [this, step, place, kept, rows, ancestors](const std::exception_ptr& error) {
        is_publishing_ = false;
        if (rows.size() > 1 && is_damage(error)) {
          events_.warn(message_of(error) + "; the next checkpoint will have all rows");
          chain_.clear();
        } else if (error) {
          discard(step, message_of(error));
        } else {
          published_ = kept;
          places_[step] = place;
          std::erase_if(places_, [&](const auto& entry) { return !kept.contains(entry.first); });
          chain_ = rows;
          ancestors_ = ancestors;
          merger_.adopt(chain_);
          if (context_.config.job.data.follow) merger_.start(chain());
          settled_ = record_writer_.change().checkpoint = step;
          record_writer_.change().damaged.erase(step);
          settled_at_ = context_.now();
          context_.log(fmt::format("published the checkpoint of step {}", step));
          note_cost(rows.empty() ? 0 : bytes_of(rows.back()));
          events_.note("checkpoint", {{"step", step}});
          events_.observer().on_checkpoint(step);
        }
        on_change_();
      });
}

void Checkpointer::discard(Step step, const std::string& error) {
  events_.warn(
      fmt::format("the checkpoint of step {} was not saved: {}; training goes on, and "
                  "would resume from step {}",
                  step, error, newest()));
  last_error_ = error;
  settled_ = step;
  settled_at_ = context_.now();
  default_interval_.on_setback(settled_at_);
  // The failed checkpoint's files would keep a full disk full.
  is_publishing_ = true;
  context_.runtime.run(
      Background::bulk_io, [&store = context_.store, step] { remove_checkpoint(store, step); },
      [this](const std::exception_ptr& /*error*/) {
        is_publishing_ = false;
        on_change_();
      });
}

void Checkpointer::review_demands(const Overview& overview) {
  if (aimed_for_ != demanded_) {
    aimed_for_ = demanded_;
    aim_ = overview.step();
  }
  if (settled_ >= aim_ && !is_publishing_) met_ = aimed_for_;
}

bool Checkpointer::is_met_or_timed_out(Demand demand) const {
  // Long enough to give up a frozen replica and go on without it.
  const Duration timeout = 2 * context_.config.timeout();
  return is_met(demand) || context_.now() - std::max(demand.made, last_writing_) > timeout;
}

void Checkpointer::on_new_timeline() {
  // Servers that die sooner than a checkpoint comes would replay the same steps for ever.
  rollbacks_ = origin_ == newest() ? rollbacks_ + 1 : 0;
  origin_ = newest();
  early_save_after_.reset();
  if (rollbacks_ >= 2) early_save_after_ = (context_.now() - settled_at_) / 2;
  settled_ = newest();
  settled_at_ = context_.now();
  default_interval_.on_setback(settled_at_);
  aim_ = 0;
  met_ = aimed_for_ = demanded_;
}

void Checkpointer::mark_damaged(Step step, const std::string& damage) {
  if (first_damage_.empty()) first_damage_ = damage;
  if (published_.erase(step) == 0) return;
  record_writer_.change().damaged.insert(step);
  if (!published_.empty()) {
    events_.warn(fmt::format("{}; going back to the checkpoint of step {}", damage, newest()));
  }
}

void Checkpointer::distrust(Step step) {
  const bool was_sound = !chain().empty();
  distrusted_ = std::max(distrusted_, step);
  if (was_sound && chain().empty()) demand();
}

void Checkpointer::save_again(Step step, const std::string& damage) {
  events_.warn(fmt::format("{}; saving step {} again, with all rows", damage, step));
  published_.erase(step);
  record_writer_.change().damaged.insert(step);
  chain_.clear();
  settled_ = newest();
}

std::optional<std::string> Checkpointer::loss_of_all() const {
  const Step known = record_writer_.record().checkpoint;
  if (!published_.empty() || (first_damage_.empty() && known == 0)) return std::nullopt;
  return no_whole_checkpoint(!first_damage_.empty()
                                 ? first_damage_
                                 : context_.store.locate(checkpoint_file(known, kManifestName)) +
                                       " is missing");
}

bool Checkpointer::is_writing(const Overview& overview) const {
  return is_publishing_ || std::ranges::any_of(overview.shards, [](const ShardReport* shard) {
           return shard != nullptr && shard->save.writing;
         });
}

}  // namespace holdfast
