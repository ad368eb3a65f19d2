#include "tests/collectives/member.h"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <ctime>
#include <filesystem>
#include <numeric>

#include "collectives/gpu_exchange.h"
#include "compute/cuda/gpu_math.h"
#include "compute/cuda/gpus.h"
#include "tests/collectives/notes.h"
#include "tests/support/floats.h"

namespace holdfast {
namespace {

/// More than sockets buffer, so that a transfer takes both of its ends.
constexpr std::size_t kLarge = 1'500'016;
constexpr Duration kShortWait = std::chrono::seconds(2);
/// The member that is lost. The one after it gets another rank in the next roster.
constexpr std::uint32_t kVictim = 1;
constexpr std::uint32_t kLanes = 5;

void require(bool holds, std::string_view claim) {
  if (!holds) throw Error(fmt::format("it is not so that {}", claim));
}

/// None, one or two blocks, of unequal lengths.
std::vector<std::vector<float>> blocks_between(std::size_t from, std::size_t to, std::size_t count,
                                               std::uint64_t seed) {
  std::vector<std::vector<float>> blocks;
  for (std::size_t block = 0; block < (from + to + seed) % 3; ++block) {
    blocks.push_back(
        random_floats(count / (block + 1), (seed * 1000) + (from * 100) + (to * 10) + block));
  }
  return blocks;
}

/// The tree of docs/architecture.md, written again.
std::vector<float> sum_of_lanes(std::uint32_t first, std::uint32_t lanes, std::size_t count,
                                std::uint64_t seed, GradientCompression compression) {
  std::vector<float> sum;
  if (lanes == 1) {
    sum = random_floats(count, (seed * 1000) + first, 1 << (3 * first));
  } else {
    const std::uint32_t half = std::bit_ceil(lanes) / 2;
    sum = sum_of_lanes(first, half, count, seed, compression);
    std::ranges::transform(sum, sum_of_lanes(first + half, lanes - half, count, seed, compression),
                           sum.begin(), std::plus());
  }
  if (compression == GradientCompression::none) return sum;
  for (float& value : sum) value = to_float(to_brain_float(value));
  return sum;
}

}  // namespace

NetOptions Member::net_options(bool encrypts) {
  using enum NetOptions::Encryption;
  return {.key = JobKey::derive(std::filesystem::current_path().string(), ""),
          .encryption = encrypts ? always : never,
          .max_payload_floats = kLarge};
}

Member::Member(EventLoop& loop, Options options)
    : loop_(loop), options_(std::move(options)), timeout_(kFarAhead) {
  const std::string& transport = options_.transport;
  if (transport == "tcp" || transport == "tls") memory_ = Memory::heap;
  Listener listener = listen_on({}, Reach::loopback, memory_ == Memory::shared);
  tell("address", to_note(listener.address));
  tell("pid", std::to_string(::getpid()));
  loop.accept_from(std::move(listener));

  HostExchange::Options host{
      .relay = options_.relay, .timeout = kFarAhead, .log = [this](auto line) {
        is_over_nccl_ |= line.starts_with("exchanges blocks over NCCL");
      }};
  if (transport == "staged" || transport == "nccl") {
    const std::vector<Gpu> gpus = usable_gpus(FactorType::fp32).gpus;
    require(!gpus.empty(), "there is a GPU");
    const Gpu& gpu = gpus[options_.index % gpus.size()];
    math_ = make_gpu_math(open_gpu(gpu.ordinal), GpuQueue::exchange);
    exchange_ = std::make_unique<GpuExchange>(
        loop, GpuExchange::Options{.host = host,
                                   .math = math_,
                                   .ordinal = gpu.ordinal,
                                   .uuid = gpu.uuid,
                                   .on_change = [this] { advance(); }});
  } else {
    exchange_ = std::make_unique<HostExchange>(loop, host);
  }

  std::vector<std::uint32_t> workers(options_.members);
  std::iota(workers.begin(), workers.end(), 0);
  join(workers);
  if (options_.part == "calls") {
    check_everything({0, 16, 4112, kLarge});
  } else {
    then(sum_of(16, GradientCompression::none, AllReduce::Receivers::all));
    options_.part == "silence" ? outwait_a_frozen_peer() : train_until_a_loss();
    if (options_.index != kVictim) {
      std::erase(workers, kVictim);
      join(workers);
      check_everything({16, 40'000});
    }
  }
  then([this] { return tell("outcome", "right"), true; });
}

void Member::on_frame(LinkId link, std::span<const std::byte> bytes, Payload payload) {
  exchange_->received(link, codec_.decode(bytes), std::move(payload));
  advance();
}

void Member::on_close(LinkId link, std::string_view why) {
  exchange_->closed(link, why);
  advance();
}

// The test loses the victim at any point of a round, and then orders an abort, as a master would.
void Member::on_tick() {
  exchange_->on_tick();
  if (heeds_verdict_ && is_posted("verdict")) exchange_->abort(await_post("verdict"));
  if (is_posted("end")) loop_.exit(0);
  advance();
}

void Member::advance() {
  try {
    while (!tasks_.empty() && tasks_.front()()) tasks_.pop_front();
  } catch (const Error& error) {
    tasks_.clear();
    tell("outcome", error.what());
  }
}

void Member::tell(std::string_view topic, const std::string& text) const {
  post(fmt::format("{}.{}", topic, options_.index), text);
}

bool Member::is_over() {
  const RoundState state = exchange_->poll();
  if (state == RoundState::failed) throw Error(exchange_->failure().why);
  return state == RoundState::over;
}

std::shared_ptr<Buffer> Member::buffer_of(std::span<const float> values) {
  std::shared_ptr<Buffer> buffer = math_->allocate(values.size(), memory_);
  math_->upload(values, buffer->values());
  return buffer;
}

std::vector<float> Member::values_of(const Payload& payload) {
  const Payload copy = math_->on_host(payload, math_->fence(), Memory::heap);
  return {copy.values().begin(), copy.values().end()};
}

void Member::join(const std::vector<std::uint32_t>& workers) {
  then([this] {
    GroupReport report;
    exchange_->describe(report);
    return report.has_relay == options_.relay.has_value();
  });
  // MPI drops what comes for a worker that its relay has not heard from.
  then([this] { return tell("linked"), true; });
  for (const std::uint32_t worker : workers) {
    then([worker] { return is_posted(fmt::format("linked.{}", worker)); });
  }
  then([this, workers] {
    Roster roster{.id = ExchangeId{++rosters_},
                  .mpi = options_.relay ? Roster::Mpi::everybody : Roster::Mpi::nobody,
                  .uses_nccl = options_.transport == "nccl" && workers.size() > 1};
    for (const std::uint32_t worker : workers) {
      if (worker == options_.index) roster.self = roster.members.size();
      roster.members.push_back({worker, Incarnation{worker + 1},
                                address_in(await_post(fmt::format("address.{}", worker)))});
    }
    checks_ = 0;
    timeout_ = kFarAhead;
    is_over_nccl_ = !roster.uses_nccl;
    exchange_->join(std::move(roster));
    return true;
  });
  // Until NCCL has connected, rounds go through the host, and must be right too.
  then([this, round = Task()]() mutable {
    for (; !round || round(); round = round_of(16)) {
      if (is_over_nccl_) return true;
    }
    return false;
  });
}

void Member::check_everything(std::initializer_list<std::size_t> counts) {
  for (const std::size_t count : counts) {
    for (int pattern = 0; pattern < 3; ++pattern) then(round_of(count));
    if (count == 0) continue;
    then(sum_of(count, GradientCompression::none, AllReduce::Receivers::all));
    then(sum_of(count, GradientCompression::bf16, AllReduce::Receivers::all));
    then(sum_of(count, GradientCompression::none, AllReduce::Receivers::first));
  }
}

Member::Task Member::round_of(std::size_t count) {
  return [this, count, seed = std::uint64_t{0}]() mutable {
    const std::size_t self = exchange_->rank();
    if (seed == 0) {
      seed = ++checks_;
      Round round(exchange_->members());
      for (std::size_t to = 0; to < round.size(); ++to) {
        for (const std::vector<float>& values : blocks_between(self, to, count, seed)) {
          round[to].push_back(
              {{.progress = Progress{.step = seed}}, Payload::whole(buffer_of(values))});
        }
      }
      exchange_->begin(std::move(round), deadline());
    }
    if (!is_over()) return false;
    for (std::size_t from = 0; from < exchange_->members(); ++from) {
      const auto expected = blocks_between(from, self, count, seed);
      const std::span<const ExchangeBlock> blocks = exchange_->from(from);
      require(blocks.size() == std::max<std::size_t>(expected.size(), 1), "every block has come");
      for (std::size_t block = 0; block < expected.size(); ++block) {
        require(blocks[block].label.progress.value().step == seed, "a block has its label");
        require(same_bytes(values_of(blocks[block].values), expected[block]), "a block is whole");
      }
    }
    return true;
  };
}

// The lanes go round the members, so each has several subtrees, and only the tree's order is right.
Member::Task Member::sum_of(std::size_t count, GradientCompression compression,
                            AllReduce::Receivers receivers) {
  return [=, this, seed = std::uint64_t{0}, sum = std::shared_ptr<AllReduce>()]() mutable {
    const GradientCoding coding(compression, math_);
    if (!sum) {
      seed = ++checks_;
      sum = std::make_shared<AllReduce>(
          loop_, *exchange_, Blocks{.floats = count, .block_floats = 16, .piece_floats = 50'000},
          coding, receivers, timeout_);
      std::size_t own_lanes = 0;
      for (auto lane = static_cast<std::uint32_t>(exchange_->rank()); lane < kLanes;
           lane += exchange_->members(), ++own_lanes) {
        std::vector<float> coded(coding.floats_for(count));
        GradientCoding(compression).encode(sum_of_lanes(lane, 1, count, seed, compression), coded);
        sum->offer(std::vector{SliceReport{.request = {.lane = lane_at(lane)}}},
                   {.gradient = buffer_of(coded)});
      }
      sum->open({.count = kLanes}, own_lanes, math_->allocate(coding.floats_for(count), memory_));
    }
    if (!sum->advance()) {
      if (exchange_->poll() == RoundState::failed) throw Error(exchange_->failure().why);
      return false;
    }
    if (receivers == AllReduce::Receivers::first && exchange_->rank() != 0) return true;
    GradientTree tree(coding);
    tree.reset(kLanes);
    TableSums no_rows;
    for (const auto& [label, values] : sum->terms())
      tree.insert(label.slices, Pieces(values), no_rows);
    const auto total = math_->allocate(count, Memory::heap);
    math_->copy(tree.sum(0, count), total->values());
    require(same_bytes(values_of(Payload::whole(total)),
                       sum_of_lanes(0, kLanes, count, seed, compression)),
            "a sum has the tree's bytes");
    return true;
  };
}

void Member::until_failure(const std::function<Task()>& make) {
  then([this, make, task = Task()]() mutable {
    try {
      if (!task) task = make();
      // One at a time, so that a member alone still hears the verdict.
      if (task()) {
        tell("training");
        task = make();
        task();
      }
      return false;
    } catch (const Error& error) {
      if (exchange_->poll() != RoundState::failed || exchange_->failure().why != error.what())
        throw;
    }
    const std::string why = exchange_->failure().why;
    exchange_->begin(Round(exchange_->members()), deadline());
    require(exchange_->poll() == RoundState::failed && exchange_->failure().why == why,
            "a later round fails in the same way");
    heeds_verdict_ = false;
    tell("failure", why);
    return true;
  });
}

void Member::train_until_a_loss() {
  then([this] { return heeds_verdict_ = true; });
  until_failure([this] {
    return sum_of(kLarge / 4 / 16 * 16, GradientCompression::none, AllReduce::Receivers::all);
  });
}

// The victim's round may get what the others sent before they gave up, and then it must be right.
void Member::outwait_a_frozen_peer() {
  // So that the short deadline is not spent on a member that is merely slow.
  then([this] { return tell("ready"), true; });
  for (std::uint32_t worker = 0; worker < options_.members; ++worker) {
    then([worker] { return is_posted(fmt::format("ready.{}", worker)); });
  }
  auto before = std::make_shared<std::clock_t>();
  then([this, before] {
    if (options_.index == kVictim) static_cast<void>(::raise(SIGSTOP));
    timeout_ = kShortWait;
    *before = std::clock();
    return true;
  });
  until_failure([this] { return round_of(40'000); });
  then([this, before] {
    const double busy = static_cast<double>(std::clock() - *before) / CLOCKS_PER_SEC;
    return tell("load", std::to_string(busy / to_seconds(kShortWait))), true;
  });
}

}  // namespace holdfast
