#include "collectives/gpu_exchange.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/base/error.h"

namespace holdfast {
namespace {

constexpr std::uint32_t kMostNcclFailures = 3;

/// Gives each of `runs` a place of its length in one buffer of `pool`.
void place(std::span<Payload* const> runs, ElasticPool& pool) {
  constexpr std::size_t kAlignment = 64;
  std::size_t floats = 0;
  for (Payload* run : runs) {
    run->offset = floats;
    floats += (run->count + kAlignment - 1) / kAlignment * kAlignment;
  }
  if (floats == 0) return;
  const std::shared_ptr<Buffer> buffer = pool.take(floats);
  for (Payload* run : runs) run->buffer = buffer;
}

bool is_same_run(const Payload& one, const Payload& other) {
  return one.values().data() == other.values().data() && one.count == other.count;
}

}  // namespace

GpuExchange::GpuExchange(Runtime& runtime, Options options)
    : runtime_(runtime),
      options_(std::move(options)),
      host_(runtime, options_.host),
      host_buffers_(options_.memory),
      gpu_buffers_([math = options_.math](std::size_t count) {
        return math->allocate(count, Memory::heap);
      }) {}

void GpuExchange::join(Roster roster) {
  ++attempt_;
  stage_ = Stage::over;
  sent_.clear();
  received_.clear();
  nccl_.reset();
  // A member of the last roster that thaws may yet read the old buffers.
  host_buffers_ = ElasticPool(options_.memory);
  host_.join(std::move(roster));
  if (!host_.roster().uses_nccl) return;
  nccl_.emplace(runtime_, host_.roster(), options_.ordinal,
                [this](const std::exception_ptr& error) { fail_for_nccl(error); });
}

void GpuExchange::begin(Round round, Instant deadline) {
  if (host_.poll() == RoundState::failed) return;
  expect(stage_ == Stage::over, "a round follows one that is over");
  sent_ = std::move(round);
  for (std::vector<ExchangeBlock>& blocks : sent_) {
    if (blocks.empty()) blocks.emplace_back();
  }
  received_.clear();
  deadline_ = deadline;
  fence_ = options_.math->fence();
  nccl_ && nccl_->is_usable() ? announce() : stage_sends();
}

RoundState GpuExchange::poll() {
  while (true) {
    const RoundState state = host_.poll();
    if (state == RoundState::failed) abort({});
    if (state != RoundState::over || stage_ == Stage::over) return state;
    if (stage_ == Stage::staged) {
      stage_receives();
    } else if (stage_ == Stage::announced) {
      transfer();
    } else if (stage_ == Stage::confirming) {
      nccl_failures_ = 0;
      stage_ = Stage::over;
    } else {
      return RoundState::under_way;
    }
  }
}

std::span<const ExchangeBlock> GpuExchange::from(std::size_t member) const {
  return member == rank() ? sent_[member] : received_[member];
}

void GpuExchange::stage_sends() {
  // A sum goes to every member, and is copied once.
  std::vector<Copy> copies;
  for (std::size_t to = 0; to < members(); ++to) {
    for (const auto& [label, values] : sent_[to]) {
      if (to == rank() || values.empty()) continue;
      if (!copies.empty() && is_same_run(copies.back().from, values)) continue;
      copies.push_back({.from = values, .to = {.count = values.count}});
    }
  }
  std::vector<Payload*> targets;
  targets.reserve(copies.size());
  for (Copy& each : copies) targets.push_back(&each.to);
  place(targets, host_buffers_);

  Round staged = sent_;
  auto next = copies.begin();
  for (std::size_t to = 0; to < members(); ++to) {
    if (nccl_) staged[to].front().label.nccl = nccl_->news();
    for (auto& [label, values] : staged[to]) {
      if (to == rank() || values.empty()) continue;
      if (!is_same_run(next->from, values)) ++next;
      values = next->to;
    }
  }
  copy(std::move(copies), /*is_upload=*/false, [this, staged = std::move(staged)] {
    host_.begin(staged, deadline_);
    stage_ = Stage::staged;
  });
}

void GpuExchange::stage_receives() {
  if (nccl_) nccl_->hear(host_);
  if (nccl_ && nccl_->is_usable()) options_.host.log("exchanges blocks over NCCL from now on");
  allocate_receives();
  std::vector<Copy> copies;
  for (std::size_t member = 0; member < members(); ++member) {
    for (std::size_t index = 0; index < received_[member].size(); ++index) {
      const Payload& target = received_[member][index].values;
      if (!target.empty()) copies.push_back({host_.from(member)[index].values, target});
    }
  }
  copy(std::move(copies), /*is_upload=*/true, [this] { stage_ = Stage::over; });
}

void GpuExchange::allocate_receives() {
  received_.assign(members(), {});
  std::vector<Payload*> targets;
  for (std::size_t member = 0; member < members(); ++member) {
    if (member == rank()) continue;
    for (const auto& [label, values] : host_.from(member)) {
      received_[member].push_back({label, {.count = values.count + label.nccl_floats}});
    }
    for (ExchangeBlock& block : received_[member]) {
      block.label.nccl_floats = 0;
      if (!block.values.empty()) targets.push_back(&block.values);
    }
  }
  place(targets, gpu_buffers_);
}

void GpuExchange::copy(std::vector<Copy> copies, bool is_upload, std::function<void()> then) {
  if (copies.empty()) return then();
  stage_ = Stage::copying;
  runtime_.run(
      Background::exchange,
      [math = options_.math, fence = fence_, copies = std::move(copies), is_upload] {
        math->wait(fence);
        for (const auto& [from, to] : copies) {
          // The cast is safe: this exchange allocated the target.
          const std::span<float> target(const_cast<float*>(to.values().data()), to.count);
          is_upload ? math->upload(from.values(), target) : math->download(from.values(), target);
        }
      },
      [this, attempt = attempt_, then = std::move(then)](const std::exception_ptr& error) {
        if (error) std::rethrow_exception(error);
        if (attempt != attempt_) return;
        then();
        options_.on_change();
      });
}

void GpuExchange::announce() {
  Round labels(members());
  for (std::size_t to = 0; to < members(); ++to) {
    for (const auto& [label, values] : sent_[to]) {
      labels[to].emplace_back(ExchangeBlock{.label = label}).label.nccl_floats = values.count;
    }
  }
  host_.begin(std::move(labels), deadline_);
  stage_ = Stage::announced;
}

void GpuExchange::transfer() {
  allocate_receives();
  NcclTransfers transfers;
  for (std::size_t member = 0; member < members(); ++member) {
    if (member == rank()) continue;
    for (const auto& [label, values] : sent_[member]) {
      if (!values.empty()) transfers.sends.push_back({member, values});
    }
    for (const auto& [label, values] : received_[member]) {
      if (!values.empty()) transfers.receives.push_back({member, values});
    }
  }
  const auto confirm = [this] {
    host_.begin(Round(members()), deadline_);
    stage_ = Stage::confirming;
  };
  if (transfers.sends.empty() && transfers.receives.empty()) return confirm();
  stage_ = Stage::transferring;
  nccl_.value().transfer(
      std::move(transfers), [math = options_.math, fence = fence_] { math->wait(fence); },
      deadline_,
      [this, confirm](const std::exception_ptr& error) {
        if (error) return fail_for_nccl(error);
        confirm();
        options_.on_change();
      });
}

void GpuExchange::abort(std::string why) {
  ++attempt_;
  host_.abort(std::move(why));
  nccl_.reset();
}

void GpuExchange::fail_for_nccl(const std::exception_ptr& error) {
  ++nccl_failures_;
  abort(message_of(error));
  options_.on_change();
}

void GpuExchange::describe(GroupReport& report) const {
  host_.describe(report);
  report.gpu = nccl_failures_ < kMostNcclFailures ? options_.uuid : "";
}

}  // namespace holdfast
