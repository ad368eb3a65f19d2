#include "launch/supervisor/assignment.h"

#include "core/base/hash.h"
#include "core/job/features.h"
#include "core/job/job_file.h"
#include "core/net/frame.h"
#include "core/params/optimizer.h"
#include "launch/supervisor/build_id.h"
#include "report/json.h"

namespace holdfast {
namespace {

std::uint64_t data_digest_of(const Recipe& recipe) {
  const std::vector<FileStamp>& files = recipe.train_files;
  // model.json adds what was learnt from the files, which every host works out for itself.
  std::string text = fmt::format("{}{}\n", recipe.model.model_json, recipe.job.init.earlier_steps);
  for (const FileStamp& file : files) {
    text += fmt::format("{} {} {}\n", file.key, file.bytes, file.digest);
  }
  return files.empty() ? 0 : hash_text(text);
}

}  // namespace

Json gpu_fields(std::span<const Gpu> gpus) {
  Json list = Json::array();
  for (const auto& [ordinal, name, uuid] : gpus) {
    list.push_back({{"ordinal", ordinal}, {"name", name}, {"uuid", uuid}});
  }
  return list;
}

std::vector<Gpu> gpus_in(const Json& list) {
  std::vector<Gpu> gpus;
  for (const Json& gpu : list) gpus.push_back({gpu.at("ordinal"), gpu.at("name"), gpu.at("uuid")});
  return gpus;
}

std::string to_json(const Assignment& assignment) {
  const Identity& identity = assignment.identity;
  const std::string& folder = assignment.model_dir;
  return dump(
      {{"recipe", to_json(assignment.recipe)},

       // A path need not be UTF-8.
       {"model_dir", std::vector<unsigned char>(folder.begin(), folder.end())},
       {"key", assignment.key.to_hex()},
       {"role", to_string(identity.name.value().role)},
       {"index", identity.name.value().index},
       {"incarnation", identity.incarnation},
       {"supervisor", identity.supervisor},
       {"host", identity.host},
       {"address", identity.address},
       {"master", assignment.master},
       {"term", assignment.term},
       {"chief", assignment.chief ? Json(*assignment.chief) : Json()},
       {"lease_length", assignment.lease_length.count()},
       {"relay", assignment.relay ? Json(*assignment.relay) : Json()},

       {"table_bytes", assignment.table_bytes},
       {"gpus", gpu_fields(assignment.devices.gpus)},
       {"rank_shift", assignment.devices.rank_shift},
       {"host_workers", assignment.devices.host_workers},
       {"host_servers", assignment.devices.host_servers},
       {"page", assignment.page ? Json(*assignment.page) : Json()},
       {"page_url", assignment.page_url},
       {"fence",
        assignment.fence ? Json::array({assignment.fence->name, assignment.fence->text}) : Json()},
       {"is_terminal", assignment.is_terminal}});
}

Assignment assignment_from_json(std::string_view text) {
  try {
    const Json json = Json::parse(text);
    const std::vector<unsigned char> folder = json.at("model_dir");
    const Json& chief = json.at("chief");
    const Json& relay = json.at("relay");
    const Json& page = json.at("page");
    const Json& fence = json.at("fence");
    return {.recipe = recipe_from_json(json.at("recipe").get<std::string>(), "the assignment"),

            .model_dir = std::string(folder.begin(), folder.end()),
            .key = JobKey::from_hex(json.at("key").get<std::string>()),
            .identity = {.name = replica_name_in(json),
                         .incarnation = json.at("incarnation"),
                         .supervisor = json.at("supervisor"),
                         .host = json.at("host"),
                         .address = json.at("address")},
            .master = json.at("master"),
            .term = json.at("term"),
            .chief = chief.is_null() ? std::nullopt : std::optional(chief.get<Address>()),
            .lease_length = Duration(json.at("lease_length").get<Duration::rep>()),
            .relay = relay.is_null() ? std::nullopt : std::optional(relay.get<Address>()),

            .table_bytes = json.at("table_bytes"),
            .is_terminal = json.at("is_terminal"),
            .devices = {.gpus = gpus_in(json.at("gpus")),
                        .rank_shift = json.at("rank_shift"),
                        .host_workers = json.at("host_workers"),
                        .host_servers = json.at("host_servers")},
            .page = page.is_null() ? std::nullopt : std::optional(page.get<Address>()),
            .page_url = json.at("page_url"),
            .fence = fence.is_null()
                         ? std::nullopt
                         : std::optional(WriteFence{.name = fence.at(0), .text = fence.at(1)})};
  } catch (const Json::exception&) {
    throw InputError("this command is for `holdfast train` to run");
  }
}

std::uint64_t digest_of(const Job& job) {
  Job placeless = job;
  for (Source* source : {&placeless.data.train, &placeless.data.eval}) {
    for (auto& [feature, path] : source->by_feature) path = "/";
    if (!source->patterns.empty()) source->patterns = {"/"};
  }
  if (!placeless.init.from.empty()) placeless.init = {.from = "/"};
  forget_learnt(placeless);
  return hash_text(to_json(placeless));
}

ProcessConfig config_for(const Assignment& assignment) {
  const Job& job = assignment.recipe.job;
  const ModelDescription& model = assignment.recipe.model;
  return {.job = job,
          .model = model,
          .blocks = {.floats = model.layout.size},
          .row_bounds = {.tables = assignment.table_bytes},
          .memory = job.cluster.transport == Transport::tcp ? Memory::heap : Memory::shared,
          .hello = {.identity = assignment.identity,
                    .job_digest = digest_of(job) ^ model.code_digest,
                    .data_digest = data_digest_of(assignment.recipe)},
          .master = assignment.master,
          .term = assignment.term,
          .chief = assignment.chief,
          .lease_length = assignment.lease_length};
}

NetOptions net_options_for(const Assignment& assignment, const ProcessConfig& config, Log log) {
  // How many rows a step touches is up to the data.
  constexpr std::size_t kMostRowFloats = std::size_t{1} << 31U;
  // A merge carries the sums of every part of an evaluation, and each part's fitted one message.
  constexpr std::size_t kMostSumFloats = kEvaluationParts * kMaxMessageBytes / sizeof(float);
  const std::size_t state_floats = Optimizer(config.job, config.model.layout).state_floats();
  using Encryption = NetOptions::Encryption;
  return {
      .key = assignment.key,
      .encryption = config.job.cluster.encrypt ? Encryption::between_hosts : Encryption::never,
      .timeout = config.timeout(),
      .max_payload_floats = std::max({config.blocks.floats * kMaxSlots, state_floats,
                                      kMostSumFloats, config.has_tables() ? kMostRowFloats : 0}),
      .log = std::move(log),
      .build = std::string(build_id())};
}

}  // namespace holdfast
