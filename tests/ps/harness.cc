#include "tests/ps/harness.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace holdfast::ps_test {
namespace {

Holder holder(std::uint32_t index) {
  return {.index = index,
          .incarnation = static_cast<Incarnation>(index + 1),
          .address = {.host = "ps" + std::to_string(index)}};
}

ProcessConfig of_server(ProcessConfig config, std::uint32_t index) {
  config.hello.identity.incarnation = holder(index).incarnation;
  return config;
}

}  // namespace

ProcessConfig make_config(bool has_table) {
  ProcessConfig config;
  config.job.optimizer.type = OptimizerSpec::Type::sgd;
  config.job.optimizer.learning_rate.initial = 1;
  config.job.train.batch_size = kBatch;
  config.job.train.slices = 2;
  config.job.train.max_steps = 1000;
  config.model.layout.tensors.push_back({.name = "weights", .shape = {kFloats}});
  config.model.layout.size = kFloats;
  if (has_table) config.model.layout.tables.push_back({.name = "table", .width = 1});
  config.blocks = {.floats = kFloats, .block_floats = kTensorAlignment};
  config.memory = Memory::heap;
  config.master.host = "master";
  return config;
}

Plan make_plan(std::size_t shards, std::uint32_t primary, std::optional<std::uint32_t> follower) {
  ShardPlacement place{.primary = holder(primary)};
  if (follower) {
    place.follower = holder(*follower);
    place.pairing = Pairing{1};
  }
  return {
      .revision = Revision{1},
      .placement = {.timeline = Timeline{1}, .view = kView, .shards = std::vector(shards, place)}};
}

Push make_push(Step version, std::size_t lane, std::uint64_t taken) {
  const SliceReport slice{
      .request = {.lane = lane_at(lane), .lanes = 2, .examples = kBatch, .from = {.taken = taken}},
      .next = {.taken = taken + 1},
      .examples = 1,
      .weight = 1};
  return {.view = kView, .revision = Revision{1}, .version = version, .slices = {slice}};
}

Payload filled(float value, std::size_t count) {
  const auto buffer = std::make_shared<Buffer>(count, Memory::heap);
  std::ranges::fill(buffer->values(), value);
  return Payload::whole(buffer);
}

std::vector<float> floats_of(const Payload& payload) {
  return {payload.values().begin(), payload.values().end()};
}

Payload row_gradient(RowId id, float value) {
  PackedArrayWriter writer(Memory::heap);
  return pack({RowSums{.ids = {id}, .occurrences = {1}, .values = {value}}}, IdRange{}, writer);
}

LinkId FakeRuntime::dial(const Address& address) {
  last_link_ = successor(last_link_);
  return dialled[address.host] = last_link_;
}

void FakeRuntime::send(LinkId link, std::span<const std::byte> message, const Payload& payload) {
  if (keeps_frames) sent.push_back({link, {message.begin(), message.end()}, payload});
}

void FakeRuntime::run(Background /*thread*/, Work work, Done done) {
  tasks_.emplace_back(std::move(work), std::move(done));
}

void FakeRuntime::run_tasks() {
  while (!tasks_.empty()) {
    const auto [work, done] = std::move(tasks_.front());
    tasks_.pop_front();
    work();
    done(nullptr);
  }
}

void FakeStore::write(std::string_view name, std::span<const Bytes> parts,
                      Durability /*durability*/) {
  std::vector<float> floats;
  for (const Bytes part : parts) {
    if (part.empty()) continue;
    const std::size_t start = floats.size();
    floats.resize(start + (part.size() / sizeof(float)));
    std::memcpy(&floats[start], part.data(), part.size());
  }
  files[std::string(name)] = std::move(floats);
}

TestServer::TestServer(const MakeUpdateOrder& make_order, ProcessConfig config, const Plan& plan,
                       std::uint32_t index)
    : context(of_server(std::move(config), index), runtime, store, [](std::string_view) {}),
      server(context, {.make_order = make_order, .blocks = context.config.blocks}) {
  server.on_tick();
  from_master(plan);
  runtime.run_tasks();
}

void TestServer::sync_step(Step version, float gradient) {
  deliver(kWorker, make_push(version, 0, version), filled(gradient));
  deliver(kWorker, make_push(version, 1, version), filled(gradient));
}

std::optional<Sent<Weights>> TestServer::pull(Step version, ShardId shard, View view) {
  deliver(kWorker, Pull{.view = view,
                        .shard = shard,
                        .version = version,
                        .lanes = {.dealt = 1, .own = {lane_at(0)}}});
  const std::vector<Sent<Weights>> answers = take<Weights>(kWorker);
  return answers.empty() ? std::nullopt : std::optional(answers.back());
}

std::optional<float> TestServer::pull_row(Step version, RowId id, View view) {
  PackedArrayWriter writer(Memory::heap);
  writer.add<RowId>({&id, 1});
  deliver(kWorker, PullRows{.view = view, .version = version}, writer.seal());
  const Sent<PulledRows> answer = take<PulledRows>(kWorker).at(0);
  return answer.body.is_gone ? std::nullopt : std::optional(floats_of(answer.payload).at(0));
}

void TestServer::wait(Duration time) {
  const Instant end = runtime.time + time;
  do {
    runtime.time = std::min(end, runtime.time + kHeartbeat);
    from_master(Heartbeat{});
    server.on_tick();
  } while (runtime.time < end);
}

ShardReport TestServer::last_report(ShardId shard) {
  const auto reports = take<ServerReport>(runtime.dialled.at("master"));
  if (!reports.empty()) report_ = reports.back().body;
  return report_.shards.at(index_of(shard));
}

ShardReport TestServer::next_report(ShardId shard) {
  wait(kHeartbeat);
  return last_report(shard);
}

}  // namespace holdfast::ps_test
