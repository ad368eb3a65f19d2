#include "fault/chain_merger.h"

#include <algorithm>
#include <ranges>

#include "core/base/error.h"

namespace holdfast {
namespace {

bool is_same_layer(const RowFileSet& a, const RowFileSet& b) {
  return std::ranges::equal(a.files, b.files, [](const RowFile& x, const RowFile& y) {
    return x.name == y.name && x.digest == y.digest;
  });
}

}  // namespace

void ChainMerger::adopt(std::vector<RowFileSet>& chain) {
  std::erase_if(merges_, [&](const std::shared_ptr<Merge>& merge) {
    if (!merge->is_done) return false;
    if (const auto found = std::ranges::search(chain, merge->inputs, is_same_layer);
        !found.empty()) {
      found.front() = merge->work->result();
      chain.erase(found.begin() + 1, found.end());
    }
    return true;
  });
}

void ChainMerger::start(std::span<const RowFileSet> chain) {
  // The last quarter is room for the checkpoints that come during a merge.
  const std::size_t most = context_.config.job.checkpoint.max_chain;
  if (chain.size() < std::max<std::size_t>(most * 3 / 4, 3)) return;
  std::span<const RowFileSet> free =
      chain.first(chain.size() - std::clamp<std::size_t>(most / 4, 1, 3));
  while (!free.empty() && !merges_.empty() &&
         free.front().step <= merges_.back()->inputs.back().step) {
    free = free.subspan(1);
  }
  if (free.size() < 2) return;

  // A layer is written again only once the later ones outweigh it, or there is no other choice.
  std::size_t first = free.size() - 2;
  std::uint64_t later = bytes_of(free.back());
  for (std::size_t index = free.size() - 1; index-- > 0; later += bytes_of(free[index])) {
    if (bytes_of(free[index]) <= later) first = index;
  }
  const std::span<const RowFileSet> inputs = free.subspan(first);
  const ProcessConfig& config = context_.config;
  Merge& merge = *merges_.emplace_back(std::make_shared<Merge>());
  merge.inputs.assign(inputs.begin(), inputs.end());
  merge.work = std::make_unique<LayerMerge>(context_.store, config.model.layout.tables, inputs,
                                            config.row_bounds);
  for (const RowFile& file : merge.work->result().files) merge.names.push_back(file.name);
  run_next_piece();
}

std::set<std::string> ChainMerger::files() const {
  std::set<std::string> names;
  for (const std::shared_ptr<Merge>& merge : merges_)
    names.insert(merge->names.begin(), merge->names.end());
  return names;
}

void ChainMerger::run_next_piece() {
  const auto next = std::ranges::find(std::views::reverse(merges_), false, &Merge::is_done);
  if (is_running_ || next == merges_.rend()) return;
  is_running_ = true;
  auto has_more = std::make_shared<bool>(true);
  context_.runtime.run(
      Background::compute, [merge = *next, has_more] { *has_more = merge->work->advance(); },
      [this, merge = *next, has_more](const std::exception_ptr& error) {
        is_running_ = false;
        merge->is_done = !*has_more;
        if (error) {
          context_.log("could not merge row files: " + message_of(error));
          std::erase(merges_, merge);
        }
        if (is_damage(error)) on_damage_(merge->inputs.back().step);
        run_next_piece();
      });
}

}  // namespace holdfast
