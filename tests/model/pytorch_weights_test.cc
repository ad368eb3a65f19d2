#include "model/warm_start/source.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <limits>

#include "core/base/error.h"
#include "core/job/job_file.h"
#include "tests/support/files.h"

namespace holdfast::pytorch_weights_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;
using testing::ThrowsMessage;
using Floats = std::vector<float>;
using Halves = std::vector<std::uint16_t>;

class ForeignWeights : public testing::Test {
 protected:
  ForeignWeights() { give_to(R"({ type = "dense", input = "pair", units = 1 })"); }

  template <class Number>
  void add(std::string_view name, std::string_view type, const Shape& shape,
           const std::vector<Number>& values) {
    const std::size_t begin = data_.size();
    data_.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Number));
    entries_.push_back(
        fmt::format(R"("{}": {{"dtype": "{}", "shape": {}, "data_offsets": [{}, {}]}})", name, type,
                    to_string(shape), begin, data_.size()));
  }

  /// Its features are `image` [1, 2, 3], `pair` [2] and `y` [1].
  void give_to(std::string_view layers, std::string_view target = "y") {
    constexpr std::string_view kData = R"(
      [data]
      train = { image = "i", pair = "p", y = "y" }
      [features]
      image = { type = "number", shape = [1, 2, 3] }
      pair = { type = "number", shape = [2] }
      y = { type = "number" }
    )";
    write_file(folder_ / "job.toml",
               fmt::format("{}[model]\nlayers = [{}]\n"
                           "loss = {{ type = 'mean_squared_error', target = '{}' }}\n",
                           kData, layers, target));
    job_ = load_job(folder_ / "job.toml");
  }

  WarmStartSource open() const {
    const std::string header = fmt::format("{{{}}}", fmt::join(entries_, ", "));
    const std::uint64_t length = header.size();
    write_file(folder_ / "model.safetensors",
               std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data_);
    Job job = job_;
    job.init.from = folder_ / "model.safetensors";
    return open_source_of(job);
  }

  Floats read(const std::string& name, const Shape& shape) const {
    WarmStartSource source = open();
    const StoredTensor& tensor = source.weights.tensors().at(name);
    EXPECT_EQ(tensor.type, "F32") << name;
    EXPECT_EQ(tensor.shape, shape) << name;
    Floats values(element_count(tensor.shape));
    source.weights.read(tensor, values);
    return values;
  }

  ScratchFolder folder_;

 private:
  Job job_;
  std::vector<std::string> entries_;
  std::string data_;
};

TEST_F(ForeignWeights, ShowPyTorchsTensorsAsKerasHasThem) {
  // The digits are the output, the input and the column.
  add("conv1.weight", "F32", {3, 2, 1, 2},
      Floats{111, 112, 121, 122, 211, 212, 221, 222, 311, 312, 321, 322});
  add("down.1.weight", "F32", {1}, Floats{1});
  add("down.1.bias", "F32", {1}, Floats{2});
  add("down.1.running_mean", "F32", {1}, Floats{3});
  add("down.1.running_var", "F32", {1}, Floats{4});
  add("down.1.num_batches_tracked", "I64", {}, std::vector<std::int64_t>{5});
  add("fc.weight", "F32", {2, 3}, Floats{11, 12, 13, 21, 22, 23});
  add("fc.bias", "F32", {2}, Floats{6, 7});

  EXPECT_EQ(open().weights.tensors().size(), 7);
  EXPECT_THAT(read("conv1.kernel", {1, 2, 2, 3}),
              ElementsAre(111, 211, 311, 121, 221, 321, 112, 212, 312, 122, 222, 322));
  EXPECT_THAT(read("down.1.gamma", {1}), ElementsAre(1));
  EXPECT_THAT(read("down.1.beta", {1}), ElementsAre(2));
  EXPECT_THAT(read("down.1.moving_mean", {1}), ElementsAre(3));
  EXPECT_THAT(read("down.1.moving_variance", {1}), ElementsAre(4));
  EXPECT_THAT(read("fc.kernel", {3, 2}), ElementsAre(11, 21, 12, 22, 13, 23));
  EXPECT_THAT(read("fc.bias", {2}), ElementsAre(6, 7));
}

/// The digits are the channel and the column of the pixel that each belongs to.
const Floats kChannelsFirst{11, 12, 21, 22, 31, 32};
const Floats kChannelsLast{11, 21, 31, 12, 22, 32};

TEST_F(ForeignWeights, ReorderWhatReadsAFlattenedImage) {
  give_to(R"({ type = "flatten", input = "image" },
             { type = "batch_norm", name = "norm" },
             { type = "dropout", name = "drop", rate = 0.5 },
             { type = "concat", input = ["pair", "drop"] },
             { type = "dense", name = "fc", units = 1 })");
  add("norm.weight", "F32", {6}, kChannelsFirst);
  add("norm.running_var", "F32", {6}, kChannelsFirst);
  add("fc.weight", "F32", {1, 8}, Floats{1, 2, 11, 12, 21, 22, 31, 32});
  EXPECT_EQ(read("norm.gamma", {6}), kChannelsLast);
  EXPECT_EQ(read("norm.moving_variance", {6}), kChannelsLast);
  EXPECT_THAT(read("fc.kernel", {8, 1}), ElementsAre(1, 2, 11, 21, 31, 12, 22, 32));
}

TEST_F(ForeignWeights, ReorderTheUnitsThatBecomeAnImage) {
  give_to(R"({ type = "dense", name = "up", input = "y", units = 6 },
             { type = "activation", activation = "relu" },
             { type = "reshape", shape = [1, 2, 3] })",
          "image");
  add("up.weight", "F32", {6, 1}, kChannelsFirst);
  add("up.bias", "F32", {6}, kChannelsFirst);
  EXPECT_EQ(read("up.kernel", {1, 6}), kChannelsLast);
  EXPECT_EQ(read("up.bias", {6}), kChannelsLast);
}

TEST_F(ForeignWeights, ReorderTheUnitsWhoseTargetIsAFlattenedImage) {
  give_to(R"({ type = "flatten", name = "pixels", input = "image" },
             { type = "dense", name = "middle", units = 6 },
             { type = "dense", name = "out", units = 6 })",
          "pixels");
  for (const char* name : {"middle.bias", "out.bias"}) add(name, "F32", {6}, kChannelsFirst);
  add("out.weight", "F32", {6, 6}, Floats(36));
  EXPECT_EQ(read("middle.bias", {6}), kChannelsFirst);
  EXPECT_EQ(read("out.bias", {6}), kChannelsLast);
}

TEST_F(ForeignWeights, ReorderNothingOfKerasOrOfAnotherShape) {
  give_to(R"({ type = "flatten", input = "image" },
             { type = "dense", name = "fc", units = 1 })");
  add("fc.weight", "F32", {1, 4}, Floats{1, 2, 3, 4});
  EXPECT_THAT(read("fc.kernel", {4, 1}), ElementsAre(1, 2, 3, 4));
  add("fc.kernel", "F32", {6, 1}, kChannelsLast);
  EXPECT_EQ(read("fc.kernel", {6, 1}), kChannelsLast);
}

TEST_F(ForeignWeights, TranslateDepthwiseKernels) {
  give_to(
      R"({ type = "depthwise_conv2d", name = "each", input = "image", kernel_size = [1, 2], depth_multiplier = 2 },
             { type = "global_average_pool" },
             { type = "dense", units = 1 })");
  // The digits are the input, its output and the column.
  add("each.weight", "F32", {6, 1, 1, 2},
      Floats{111, 112, 121, 122, 211, 212, 221, 222, 311, 312, 321, 322});
  EXPECT_THAT(read("each.kernel", {1, 2, 3, 2}),
              ElementsAre(111, 121, 211, 221, 311, 321, 112, 122, 212, 222, 312, 322));
}

TEST_F(ForeignWeights, WidenFloatsOf16Bits) {
  add("a.weight", "BF16", {2, 2}, Halves{0x3F80, 0xC020, 0x0000, 0x4780});
  add("a.bias", "F16", {7}, Halves{0x3C00, 0xC100, 0x7BFF, 0x0400, 0x03FF, 0xFC00, 0x7E00});
  EXPECT_THAT(read("a.kernel", {2, 2}), ElementsAre(1, 0, -2.5, 65536));
  EXPECT_THAT(read("a.bias", {7}),
              ElementsAre(1, -2.5, 65504, 0x1p-14, 0x3FFp-24,
                          -std::numeric_limits<float>::infinity(), testing::IsNan()));
}

TEST_F(ForeignWeights, RefuseATensorThatIsShorterThanItsShape) {
  add("a.weight", "F16", {3}, Halves{1, 2});
  EXPECT_THAT([&] { open(); }, ThrowsMessage<InputError>(HasSubstr("do not span its 6 bytes")));
}

TEST_F(ForeignWeights, LeaveTheNamesOfAnExportAlone) {
  add("custom.weight", "F32", {1}, Floats{1});
  write_file(folder_ / "model.json", "{}");
  EXPECT_THAT(open().weights.tensors(), ElementsAre(Key("custom.weight")));
}

TEST_F(ForeignWeights, LeaveKerasNamesAlone) {
  add("custom.weight", "F32", {1}, Floats{1});
  add("dense.kernel", "F32", {1, 1}, Floats{1});
  EXPECT_THAT(open().weights.tensors(), ElementsAre(Key("custom.weight"), Key("dense.kernel")));
}

}  // namespace
}  // namespace holdfast::pytorch_weights_test
