#include "ps/server.h"

#include <fmt/core.h>

#include <algorithm>

#include "checkpoint/manifest.h"
#include "core/base/text.h"

namespace holdfast {

Server::Server(Context& context, ServerOptions options)
    : Actor(context),
      options_(std::move(options)),
      master_(context),
      threads_(options_.threads),
      table_limit_(context.config.row_bounds.tables) {
  if (context.config.model.layout.tables.empty()) return;
  context.log(fmt::format("may spend {} on tables", in_bytes(table_limit_)));
}

void Server::on_message(LinkId link, Message message, Payload payload) {
  if (master_.received(link, message)) {
    on_master_message(message);
  } else if (const auto* push = as<Push>(message)) {
    const Payload rows = std::exchange(worker_link(link).rows, {});
    Pieces gradient = std::exchange(worker_link(link).pieces, {});
    if (!push->follows_pieces) gradient = {};
    gradient.prepend(std::move(payload));
    if (Primary* primary = primary_of(push->shard)) {
      call_and_serve(*primary, [&] { primary->push(link, *push, std::move(gradient), rows); });
    }
  } else if (const auto* piece = as<GradientPiece>(message)) {
    Pieces& pieces = worker_link(link).pieces;
    if (piece->is_first) pieces = {};
    pieces.prepend(std::move(payload));
  } else if (const auto* rows = as<PullRows>(message)) {
    if (Primary* primary = primary_of(rows->shard)) {
      primary->answer(link, *rows, payload, worker_link(link).row_responder);
    }
  } else if (const auto* pull = as<Pull>(message)) {
    take_pull(link, *pull);
  } else if (const auto* norm = as<Norm>(message)) {
    if (Primary* primary = primary_of(norm->shard)) {
      call_and_serve(*primary, [&] { primary->take_norm(*norm); });
    }
  } else if (const auto* follow = as<Follow>(message)) {
    follows_[link] = *follow;
    admit_followers();
  } else if (const auto* applied = as<Applied>(message)) {
    for (auto& [shard, copy] : copies_) {
      if (Primary* primary = primary_of(shard)) {
        call_and_serve(*primary, [&] { primary->applied(link, *applied); });
      }
    }
  } else {
    const bool is_from_primary = std::ranges::any_of(copies_, [&](const auto& copy) {
      return copy.second->follower && copy.second->follower->received(link, message, payload);
    });
    if (!is_from_primary && as<RowGradients>(message) != nullptr) {
      worker_link(link).rows = std::move(payload);
    }
  }
  report_news();
}

void Server::on_master_message(Message message) {
  if (const auto* plan = as<Plan>(message)) {
    adopt(*plan);
  } else if (const auto* order = as<SaveOrder>(message)) {
    save_order_ = *order;
    for (auto& [shard, copy] : copies_) {
      if (copy->primary) copy->primary->order_save(save_order_);
    }
  } else if (const auto* end = as<End>(message)) {
    context_.log(end->line);
    context_.runtime.exit(report_.leaving ? kStopped : kFinished);
  }
}

void Server::adopt(const Plan& plan) {
  if (plan.placement.timeline != plan_.placement.timeline) copies_.clear();
  plan_ = plan;
  const std::vector<ShardPlacement>& shards = plan_.placement.shards;
  std::erase_if(copies_, [&](const auto& copy) { return index_of(copy.first) >= shards.size(); });

  for (std::size_t index = 0; index < shards.size(); ++index) {
    const ShardId shard = shard_at(index);
    const Incarnation self = context_.config.self();
    const bool is_primary = shards[index].primary.incarnation == self;
    const bool is_follower = shards[index].follower && shards[index].follower->incarnation == self;
    const auto held = copies_.find(shard);
    if (!is_primary && !is_follower) {
      copies_.erase(shard);
    } else if (held == copies_.end() || (held->second->is_primary && is_follower)) {
      load(shard, is_primary);
    } else {
      apply_plan(shard, *held->second);
    }
  }
  serve_waiting();
  admit_followers();
  report();
}

void Server::load(ShardId shard, bool as_primary) {
  const auto& copy = copies_[shard] = std::make_shared<Copy>();
  copy->is_primary = as_primary;
  auto state = std::make_shared<std::unique_ptr<ShardState>>();
  const std::weak_ptr<Copy> wanted = copy;
  const auto should_continue = [this, wanted, loaded = copy->loaded_bytes](std::uint64_t bytes) {
    *loaded = bytes;
    return !wanted.expired() && bytes <= table_limit_;
  };
  const LoadRequest request{
      .blocks = options_.blocks,
      .shard = shard,
      .shards = plan_.placement.shards.size(),
      .origin = as_primary ? std::optional(plan_.placement.origin) : std::nullopt,
      .should_continue = should_continue};

  context_.runtime.run(
      Background::bulk_io,
      [this, state, wanted, request] {
        if (!wanted.expired()) *state = load_shard(context_.config, context_.store, request);
      },
      [this, state, wanted, shard](const std::exception_ptr& error) {
        const std::shared_ptr<Copy> loaded = wanted.lock();
        if (!loaded) return;
        if (*loaded->loaded_bytes > table_limit_) return report();  // The master ends the job.
        try {
          if (error) std::rethrow_exception(error);
        } catch (const DamagedCheckpoint& damage) {
          loaded->damage = damage.what();
          context_.log(loaded->damage);
          return report();
        }
        if (loaded->is_primary) {
          context_.log(
              fmt::format("holds shard {} from step {}", index_of(shard), (*state)->step()));
          make_primary(shard, *loaded, std::move(*state));
        } else {
          loaded->follower.emplace(context_, shard, std::move(*state));
        }
        apply_plan(shard, *loaded);
        serve_waiting();
        admit_followers();
        report_news();
      });
}

void Server::apply_plan(ShardId shard, Copy& copy) {
  const ShardPlacement& place = plan_.placement.shards[index_of(shard)];
  if (!copy.is_primary && place.primary.incarnation == context_.config.self()) {
    expect(copy.follower.has_value(), "a follower is promoted only after it has loaded");
    make_primary(shard, copy, copy.follower->promote());
    copy.follower.reset();
    copy.is_primary = true;
    context_.log(
        fmt::format("takes over shard {} at step {}", index_of(shard), copy.primary->published()));
  }
  if (copy.primary) {
    copy.primary->adopt(plan_);
    copy.primary->order_save(save_order_);
  } else if (copy.follower) {
    copy.follower->pair_with(place.primary.address, place.pairing);
  }
}

void Server::make_primary(ShardId shard, Copy& copy, std::unique_ptr<ShardState> state) {
  copy.primary.emplace(context_, shard, std::move(state), options_.make_order, threads_,
                       [this, &copy] {
                         call_and_serve(*copy.primary, [&] { copy.primary->resume(); });
                         report_news();
                       });
}

Server::WorkerLink& Server::worker_link(LinkId link) {
  return worker_links_.try_emplace(link, context_, threads_).first->second;
}

Primary* Server::primary_of(ShardId shard) {
  const auto held = copies_.find(shard);
  return held != copies_.end() && held->second->primary ? &*held->second->primary : nullptr;
}

template <class Call>
void Server::call_and_serve(Primary& primary, const Call& call) {
  const Step before = primary.published();
  const bool lacked_part = primary.norm_part() == nullptr;
  call();
  if (primary.published() != before || (lacked_part && primary.norm_part() != nullptr))
    serve_waiting();
}

void Server::take_pull(LinkId link, const Pull& pull) {
  Reader& reader = readers_[link];
  reader.pull = pull;
  reader.lent = {};
  reader.has_norm_part = false;
  const bool was_waiting = std::exchange(reader.is_waiting, true);
  if (serve(link, reader)) {
    if (was_waiting) std::erase(waiting_, link);
  } else if (!was_waiting) {
    waiting_.push_back(link);
  }
}

bool Server::serve(LinkId link, Reader& reader) {
  Primary* primary = primary_of(reader.pull.shard);
  if (primary == nullptr) return false;
  primary->patch_rows(link, reader.pull, worker_link(link).row_responder);
  std::optional<Payload> lent = primary->answer(link, reader.pull);
  if (!lent) {
    if (!reader.has_norm_part) reader.has_norm_part = primary->ask_for_norm(link, reader.pull);
    return false;
  }
  reader.is_waiting = false;
  reader.lent = std::move(*lent);
  return true;
}

void Server::admit_followers() {
  std::erase_if(follows_, [&](const auto& entry) {
    Primary* primary = primary_of(entry.second.shard);
    bool is_admitted = false;
    if (primary != nullptr) {
      call_and_serve(*primary, [&] { is_admitted = primary->follow(entry.first, entry.second); });
    }
    return is_admitted;
  });
}

void Server::serve_waiting() {
  std::ranges::sort(waiting_);
  std::erase_if(waiting_, [this](LinkId link) { return serve(link, readers_.at(link)); });
}

void Server::on_close(LinkId link, std::string_view why) {
  readers_.erase(link);
  std::erase(waiting_, link);
  worker_links_.erase(link);
  follows_.erase(link);
  if (master_.closed(link, why)) return on_tick();
  for (auto& [shard, copy] : copies_) {
    if (copy->follower && copy->follower->closed(link, why)) break;
  }
}

void Server::on_tick() {
  for (auto& [shard, copy] : copies_) {
    if (copy->follower) copy->follower->on_tick();
    if (Primary* primary = primary_of(shard)) call_and_serve(*primary, [&] { primary->resume(); });
  }
  if (const std::uint64_t bytes = table_bytes(); bytes > 0 && bytes <= table_limit_ &&
                                                 options_.is_short_of_memory &&
                                                 options_.is_short_of_memory(bytes)) {
    context_.log("the host is running out of memory");
    table_limit_ = bytes - 1;
  }
  if (master_.report_is_due()) report();
  report_news();
}

void Server::on_terminate() {
  context_.log("got SIGTERM; stays until the master lets it go");
  report_.leaving = true;
  report();
}

std::uint64_t Server::Copy::table_bytes() const {
  if (primary) return primary->table_bytes();
  return follower ? follower->table_bytes() : loaded_bytes->load();
}

std::uint64_t Server::table_bytes() const {
  std::uint64_t bytes = 0;
  for (const auto& [shard, copy] : copies_) bytes += copy->table_bytes();
  return bytes;
}

void Server::report_news() {
  bool has_news = report_.table_bytes <= report_.table_limit && table_bytes() > table_limit_;
  for (auto& [shard, copy] : copies_) has_news |= copy->primary && copy->primary->take_news();
  if (has_news) report();
}

void Server::report() {
  report_.revision = plan_.revision;
  report_.view = plan_.placement.view;
  report_.table_bytes = table_bytes();
  report_.table_limit = table_limit_;
  std::size_t count = 0;
  for (const auto& [shard, copy] : copies_) {
    if (!copy->is_primary) continue;
    if (count == report_.shards.size()) report_.shards.emplace_back();
    ShardReport& entry = report_.shards[count++];
    if (copy->primary) {
      copy->primary->describe(entry);
      if (master_.silent_for() <= MasterLink::kOutOfTouch) copy->primary->on_reported();
    } else {
      entry = {};
    }
    entry.shard = shard;
    entry.damage = copy->damage;
    if (shard == kLeadShard) continue;
    if (entry.progress) entry.progress->cursors.clear();
    entry.save.progress.cursors.clear();
  }
  report_.shards.resize(count);
  master_.report(report_);
}

}  // namespace holdfast
