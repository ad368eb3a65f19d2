#include "launch/donor.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <limits>

#include "base/error.h"
#include "tests/support/files.h"

namespace holdfast {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;
using testing::ThrowsMessage;
using Floats = std::vector<float>;
using Halves = std::vector<std::uint16_t>;

class Donors : public testing::Test {
 protected:
  template <class Number>
  void add(std::string_view name, std::string_view type, const Shape& shape,
           const std::vector<Number>& values) {
    const std::size_t begin = data_.size();
    data_.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Number));
    entries_.push_back(
        fmt::format(R"("{}": {{"dtype": "{}", "shape": {}, "data_offsets": [{}, {}]}})", name, type,
                    to_string(shape), begin, data_.size()));
  }

  Donor open() const {
    const std::string header = fmt::format("{{{}}}", fmt::join(entries_, ", "));
    const std::uint64_t length = header.size();
    write_file(folder_ / "model.safetensors",
               std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data_);
    return Donor(folder_ / "model.safetensors");
  }

  Floats read(const std::string& name, const Shape& shape) const {
    Donor donor = open();
    const StoredTensor& tensor = donor.tensors().at(name);
    EXPECT_EQ(tensor.type, "F32") << name;
    EXPECT_EQ(tensor.shape, shape) << name;
    Floats values(element_count(tensor.shape));
    donor.read(tensor, values);
    return values;
  }

  ScratchFolder folder_;

 private:
  std::vector<std::string> entries_;
  std::string data_;
};

TEST_F(Donors, ShowPyTorchsTensorsAsKerasHasThem) {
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

  EXPECT_EQ(open().tensors().size(), 7);
  EXPECT_THAT(read("conv1.kernel", {1, 2, 2, 3}),
              ElementsAre(111, 211, 311, 121, 221, 321, 112, 212, 312, 122, 222, 322));
  EXPECT_THAT(read("down.1.gamma", {1}), ElementsAre(1));
  EXPECT_THAT(read("down.1.beta", {1}), ElementsAre(2));
  EXPECT_THAT(read("down.1.moving_mean", {1}), ElementsAre(3));
  EXPECT_THAT(read("down.1.moving_variance", {1}), ElementsAre(4));
  EXPECT_THAT(read("fc.kernel", {3, 2}), ElementsAre(11, 21, 12, 22, 13, 23));
  EXPECT_THAT(read("fc.bias", {2}), ElementsAre(6, 7));
}

TEST_F(Donors, WidenFloatsOf16Bits) {
  add("a.weight", "BF16", {2, 2}, Halves{0x3F80, 0xC020, 0x0000, 0x4780});
  add("a.bias", "F16", {7}, Halves{0x3C00, 0xC100, 0x7BFF, 0x0400, 0x03FF, 0xFC00, 0x7E00});
  EXPECT_THAT(read("a.kernel", {2, 2}), ElementsAre(1, 0, -2.5, 65536));
  EXPECT_THAT(read("a.bias", {7}),
              ElementsAre(1, -2.5, 65504, 0x1p-14, 0x3FFp-24,
                          -std::numeric_limits<float>::infinity(), testing::IsNan()));
}

TEST_F(Donors, RefuseATensorThatIsShorterThanItsShape) {
  add("a.weight", "F16", {3}, Halves{1, 2});
  EXPECT_THAT([&] { open(); }, ThrowsMessage<InputError>(HasSubstr("do not span its 6 bytes")));
}

TEST_F(Donors, LeaveTheNamesOfAnExportAlone) {
  add("custom.weight", "F32", {1}, Floats{1});
  write_file(folder_ / "model.json", "{}");
  EXPECT_THAT(open().tensors(), ElementsAre(Key("custom.weight")));
}

TEST_F(Donors, LeaveKerasNamesAlone) {
  add("custom.weight", "F32", {1}, Floats{1});
  add("dense.kernel", "F32", {1, 1}, Floats{1});
  EXPECT_THAT(open().tensors(), ElementsAre(Key("custom.weight"), Key("dense.kernel")));
}

}  // namespace
}  // namespace holdfast
