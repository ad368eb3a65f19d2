#include "core/protocol/shard_client.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/params/gradient_coding.h"
#include "core/params/pieces.h"

namespace holdfast {

ShardClient::ShardClient(Context& context, const Placement& placement, Blocks blocks)
    : context_(context),
      view_(placement.view),
      blocks_(blocks),
      answers_(placement.shards.size()),
      weights_(placement.shards.size()),
      measured_for_(placement.shards.size()),
      ahead_(placement.shards.size()),
      rows_{.message = {.view = view_},
            .queries = std::vector<Payload>(placement.shards.size()),
            .answers = std::vector<ShardRows>(placement.shards.size())},
      rows_ahead_(rows_),
      queries_(context.config.memory),
      gradients_(context.config.memory) {
  for (const ShardPlacement& shard : placement.shards) {
    peers_.emplace_back(context.runtime, shard.primary.address);
    dial(peers_.size() - 1);
  }
}

bool ShardClient::dial(std::size_t shard) {
  if (!peers_[shard].redial()) return false;
  shard_by_link_[peers_[shard].link()] = shard;
  return true;
}

void ShardClient::pull(Step version) {
  release();
  wanted_ = version;
  for (std::size_t shard = 0; shard < shards(); ++shard) ask(shard);
}

void ShardClient::release() {
  ++serial_;
  wanted_.reset();
  answered_ = 0;
  round_ = {};
  wanting_norm_.clear();
  std::ranges::fill(weights_, Payload{});
}

void ShardClient::ask(std::size_t shard) {
  Pull plain;
  Pull& pull = shard_at(shard) == kLeadShard ? lead_pull_ : plain;
  pull.view = view_;
  pull.shard = shard_at(shard);
  pull.version = *wanted_;
  pull.serial = serial_;
  context_.send(peers_[shard].link(), pull);
}

void ShardClient::pull_rows(Step version, std::span<const std::vector<Lookup>> slices) {
  // A shard keeps the memory of only one answer while it writes the next.
  rows_ahead_.message.serial = 0;
  rows_.message.is_ahead = false;
  request_rows(rows_, version, slices);
}

void ShardClient::pull_rows_ahead(Step version, std::span<const std::vector<Lookup>> slices) {
  rows_ahead_.message.is_ahead = true;
  request_rows(rows_ahead_, version, slices);
}

bool ShardClient::take_rows_ahead(Step version) {
  const PullRows& asked = rows_ahead_.message;
  if (asked.serial == 0 || asked.version != version || rows_ahead_.awaited > 0) return false;
  std::swap(rows_, rows_ahead_);
  rows_ahead_.message.serial = 0;
  return true;
}

void ShardClient::request_rows(RowRequest& request, Step version,
                               std::span<const std::vector<Lookup>> slices) {
  request.message.version = version;
  request.message.serial = ++rows_serial_;
  request.is_gone = false;
  request.awaited = 0;
  std::ranges::fill(request.queries, Payload{});
  for (std::size_t shard = 0; shard < shards(); ++shard) {
    request.answers[shard].rows = request.answers[shard].patch = {};
    request.answers[shard].patched.clear();
    const IdRange range = IdRange::of(shard_at(shard), shards());
    for (const std::vector<Lookup>& lookups : slices) {
      for (const Lookup& lookup : lookups) queries_.add(range.within(lookup.gradient.ids));
    }
    request.queries[shard] = queries_.seal();
    if (!request.queries[shard].empty()) ++request.awaited;
    ask_for_rows(request, shard);
  }
}

void ShardClient::ask_for_rows(RowRequest& request, std::size_t shard) {
  if (request.queries[shard].empty()) return;
  request.message.shard = shard_at(shard);
  context_.send(peers_[shard].link(), request.message, request.queries[shard]);
}

bool ShardClient::take_rows(std::size_t shard, Message message, Payload& payload) {
  if (const auto* patch = as<RowPatch>(message)) {
    if (patch->serial != rows_ahead_.message.serial) return true;
    rows_ahead_.answers[shard].patched = patch->counts;
    rows_ahead_.answers[shard].patch = std::move(payload);
    --rows_ahead_.awaited;
    return true;
  }
  const auto* rows = as<PulledRows>(message);
  if (rows == nullptr) return false;
  RowRequest& request = rows->serial == rows_.message.serial ? rows_ : rows_ahead_;
  if (rows->serial != request.message.serial) return true;
  request.is_gone |= rows->is_gone;
  const bool was_awaited = !std::exchange(request.queries[shard], {}).empty();
  if (was_awaited && !request.message.is_ahead) --request.awaited;
  request.answers[shard].rows = std::move(payload);
  return true;
}

ShardClient::RowsState ShardClient::rows_state() const {
  if (rows_.is_gone) return RowsState::gone;
  return rows_.awaited == 0 ? RowsState::pulled : RowsState::awaited;
}

void ShardClient::split_rows(const TableSums& rows, SummedGradient& gradient) {
  gradient.rows.clear();
  for (std::size_t shard = 0; shard < shards() && !rows.empty(); ++shard) {
    gradient.rows.push_back(pack(rows, IdRange::of(shard_at(shard), shards()), gradients_));
  }
}

void ShardClient::push(ShardId shard, Push& message, const SummedGradient& gradient) {
  message.view = view_;
  message.shard = shard;
  const LinkId link = peers_[index_of(shard)].link();
  if (!gradient.rows.empty()) context_.send(link, RowGradients{}, gradient.rows[index_of(shard)]);
  const FloatRange range = blocks_.range_of(shard, shards());
  const Ahead ahead = std::exchange(ahead_of(index_of(shard), gradient.dense.get()), {});
  message.follows_pieces = ahead.pieces > 0;
  context_.send(link, message,
                gradient.dense ? part_of(gradient.dense, {range.offset, range.count - ahead.floats})
                               : Payload{});
}

Payload ShardClient::part_of(const std::shared_ptr<Buffer>& dense, FloatRange range) const {
  const GradientCoding coding(context_.config.job.cluster.compression);
  return {dense, coding.floats_for(range.offset), coding.floats_for(range.count)};
}

ShardClient::Ahead& ShardClient::ahead_of(std::size_t shard, const Buffer* gradient) {
  Ahead& ahead = ahead_[shard];
  const LinkId link = peers_[shard].link();
  if (ahead.link != link || ahead.gradient != gradient)
    ahead = {.link = link, .gradient = gradient};
  return ahead;
}

void ShardClient::push_ahead(const std::shared_ptr<Buffer>& dense, std::size_t offset) {
  for (std::size_t shard = 0; shard < shards(); ++shard) {
    const FloatRange range = blocks_.range_of(shard_at(shard), shards());
    Ahead& ahead = ahead_of(shard, dense.get());
    const std::size_t begin = std::max(offset, range.offset);
    const std::size_t end = range.end() - ahead.floats;
    if (begin >= end || ahead.pieces + 1 == Pieces::kMost) continue;
    context_.send(ahead.link, GradientPiece{.is_first = ahead.pieces++ == 0},
                  part_of(dense, {begin, end - begin}));
    ahead.floats += end - begin;
  }
}

std::optional<double> ShardClient::norm_of(Step version, const SquareSum& rest) const {
  if (wanted_ != version) return std::nullopt;
  if (round_.norm || round_.parts < shards()) return round_.norm;
  SquareSum all = round_.squares;
  all.add(rest);
  return all.root();
}

void ShardClient::pass_on_norm(Step version, double norm) {
  if (wanted_ != version) return;
  for (const std::size_t shard : wanting_norm_) {
    context_.send(
        peers_[shard].link(),
        Norm{.view = view_, .shard = shard_at(shard), .step = version, .gradient_norm = norm});
  }
  wanting_norm_.clear();
}

// A shard sends its part again on each new link, since the norm may have been lost with the old.
void ShardClient::take_norm_part(std::size_t shard, const NormPart& part) {
  if (std::exchange(measured_for_[shard], serial_) != serial_) {
    round_.squares.add(part.squares);
    ++round_.parts;
  } else {
    std::erase(wanting_norm_, shard);
  }
  wanting_norm_.push_back(shard);
}

bool ShardClient::received(LinkId link, Message message, Payload payload) {
  const std::optional<std::size_t> shard = shard_of(link);
  if (!shard) return false;
  peers_[*shard].heard();
  if (const auto* gone = as<Superseded>(message); gone != nullptr && gone->serial == serial_) {
    pull(gone->oldest);
  }
  if (const auto* part = as<NormPart>(message); part != nullptr && part->serial == serial_) {
    take_norm_part(*shard, *part);
  }
  if (take_rows(*shard, message, payload)) return true;
  const auto* answer = as<Weights>(message);
  if (answer != nullptr && answer->serial == serial_ && answers_[*shard].serial != serial_) {
    expect(payload.count == blocks_.range_of(shard_at(*shard), shards()).count,
           "weights fill their shard");
    answers_[*shard] = *answer;
    weights_[*shard] = std::move(payload);
    ++answered_;
    round_.norm = answer->progress.gradient_norm;
  }
  return true;
}

bool ShardClient::closed(LinkId link, std::string_view why) {
  const std::optional<std::size_t> shard = shard_of(link);
  if (!shard) return false;
  Peer& peer = peers_[*shard];
  if (why != peer.last_failure()) {
    context_.log(fmt::format("no link to the server at {}: {}", to_string(peer.address()), why));
  }
  peer.lost(why);
  rows_ahead_.message.serial = 0;
  shard_by_link_.erase(link);
  return true;
}

bool ShardClient::redial() {
  bool dialled = false;
  for (std::size_t shard = 0; shard < shards(); ++shard) {
    if (!dial(shard)) continue;
    dialled = true;
    if (wanted_ && answers_[shard].serial != serial_) ask(shard);
    ask_for_rows(rows_, shard);
  }
  return dialled;
}

std::optional<ShardId> ShardClient::unreachable() const {
  for (std::size_t shard = 0; shard < shards(); ++shard) {
    if (peers_[shard].failing_for() > context_.config.timeout()) return shard_at(shard);
  }
  return std::nullopt;
}

std::optional<std::size_t> ShardClient::shard_of(LinkId link) const {
  const auto found = shard_by_link_.find(link);
  return found == shard_by_link_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace holdfast
