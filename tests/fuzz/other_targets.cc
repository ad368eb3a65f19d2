#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <optional>

#include "checkpoint/safetensors.h"
#include "core/base/error.h"
#include "core/job/cluster_spec.h"
#include "core/job/job_file.h"
#include "core/net/frame_reader.h"
#include "core/protocol/codec.h"
#include "tests/formats/samples.h"
#include "tests/fuzz/targets.h"
#include "tests/support/text_as_file.h"
#include "tests/support/weights.h"

namespace holdfast {
namespace {

std::span<const std::byte> as_bytes(std::string_view text) {
  return std::as_bytes(std::span(text));
}

constexpr std::string_view kJob = R"(seed = 1
[data]
train = { image = "a.gz", label = 'b.gz' }
[features]
image = { type = "number", shape = [2, 2], divide_by = 255 }
label = { type = "class", count = 10 }
[model]
layers = [
  { type = "flatten", input = "image" },
  { type = "dropout", name = "drop", rate = 0.2 },
  { type = "dense", units = 10, activation = "relu" },
]
loss = { type = "softmax_cross_entropy", target = "label" }
metrics = ["accuracy"]
[optimizer]
learning_rate = { type = "cosine", initial = 0.01, decay_steps = 50 }
[train]
batch_size = 8
)";

/// A job file, and after a byte 1 perhaps a setting. An accepted job survives its way to a replica.
void run_job_file(std::string_view input) {
  const std::string_view text = input.substr(0, input.find('\1'));
  std::vector<std::string> settings;
  if (text.size() < input.size()) settings.emplace_back(input.substr(text.size() + 1));
  const FileDescriptor file(::memfd_create("job", MFD_CLOEXEC));
  expect(::write(file.get(), text.data(), text.size()) == std::ssize(text), "memory takes a file");

  const std::string json = to_json(load_job(fmt::format("/proc/self/fd/{}", file.get()), settings));
  try {
    expect(to_json(job_from_json(json, "json")) == json, "a job's JSON gives the same job");
  } catch (const Error& error) {
    expect(false, error.what());
  }
}

void run_tf_config(std::string_view input) { parse_tf_config(input, 1); }

ParameterLayout small_layout() {
  return {.tensors = {{.name = "a.kernel", .shape = {2, 3}, .offset = 0},
                      {.name = "a.bias", .shape = {3}, .offset = 16}},
          .size = 32};
}

void run_safetensors(std::string_view input) {
  if (input.size() % 2 == 1) {
    list_safetensors(TextAsFile(input), "file");
    return;
  }
  const ParameterLayout layout = small_layout();
  weights_in(input, layout, "file");
  expect(list_safetensors(TextAsFile(input), "file").size() == 2, "both readers agree");
}

void run_codec(std::string_view input) {
  Codec codec;
  expect(codec.encode(codec.decode(as_bytes(input))).size() == input.size(), "all was decoded");
}

std::vector<std::string> messages() {
  std::vector<std::string> seeds;
  const auto add = [&](Message message) {
    Codec codec;
    const std::span<const std::byte> bytes = codec.encode(message);
    seeds.emplace_back(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  };
  std::apply([&](const auto&... message) { (add(&message), ...); }, Messages::OneOfEach());
  return seeds;
}

/// Gives its bytes in uneven pieces, with pauses between them.
class TrickleStream final : public Stream {
 public:
  explicit TrickleStream(std::string_view bytes) : unread_(bytes) {}

  bool is_dry() const { return unread_.empty(); }

  std::size_t read(std::span<std::byte> into) override {
    const std::size_t most = std::min(into.size(), 7 * (++reads_ % 11));
    const std::size_t count = unread_.copy(reinterpret_cast<char*>(into.data()), most);
    unread_.remove_prefix(count);
    return count;
  }
  FileDescriptor take_descriptor() override {
    return reads_ % 8 == 0 ? FileDescriptor() : FileDescriptor(::dup(shared_.file().get()));
  }
  std::size_t write(std::span<const iovec> /*parts*/, std::span<const int> /*files*/) override {
    return 0;
  }
  bool flush() override { return true; }

 private:
  std::string_view unread_;
  std::size_t reads_ = 0;
  Buffer shared_{16, Memory::shared};
};

void run_frames(std::string_view input) {
  constexpr std::size_t kMostFloats = 4096;
  TrickleStream stream(input);
  FrameReader reader(kMostFloats);
  std::vector<float> copy;
  for (bool goes_on = true; goes_on;) {
    const std::optional<Frame> frame = reader.next(stream);
    goes_on = frame || !stream.is_dry();
    if (!frame) continue;
    expect(frame->message.size() <= input.size(), "a message is part of the stream");
    copy.assign(frame->payload.values().begin(), frame->payload.values().end());
    expect(copy.size() <= kMostFloats, "a payload keeps to the limit");
  }
}

std::string frames() {
  const auto frame = [](const FrameHeader& header) {
    return bytes_of<FrameHeader>({header}) + std::string(header.message_bytes, 'm');
  };
  return frame({.kind = FrameKind::share, .message_bytes = 1, .buffer = 7, .count = 4}) +
         frame({.message_bytes = 3, .count = 2}) + bytes_of<float>({1, 2}) +
         frame({.kind = FrameKind::shared, .buffer = 7, .offset = 8, .count = 8}) +
         frame({.kind = FrameKind::forget, .buffer = 7});
}

}  // namespace

std::vector<FuzzTarget> other_targets() {
  const std::string job(kJob);
  return {
      {"job_file",
       run_job_file,
       {job, job + "\1model.layers.drop.rate=0.5", job + "\1optimizer={type=sgd, momentum=0.9}"}},
      {"tf_config",
       run_tf_config,
       {R"({"cluster":{"chief":["a:1"],"worker":["b:2","[::1]:3"],"ps":["c:4"]},)"
        R"("task":{"type":"worker","index":1},"model_dir":"/out"})",
        R"({"cluster":{"worker":{"0":"a:1"}},"task":{"type":"worker","index":0}})"}},
      {"safetensors",
       run_safetensors,
       {safetensors_header(small_layout()) + std::string(9 * sizeof(float), '\0')}},
      {"codec", run_codec, messages()},
      {"frames", run_frames, {frames()}},
  };
}

}  // namespace holdfast
