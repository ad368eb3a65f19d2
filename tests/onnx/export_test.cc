#include <protozero/pbf_reader.hpp>

#include "core/base/error.h"
#include "core/storage/local_store.h"
#include "model/onnx/writer.h"
#include "tests/support/job_test.h"

namespace holdfast::export_test {
namespace {

using Tensors = std::map<std::string, std::string>;

const Tensors kTensors = {{"first", std::string(4000, 'a')},
                          {"short", std::string(8, 'b')},
                          {"second", std::string(70'000, 'c')}};

OnnxModel model_of(const Tensors& tensors) {
  OnnxModel model;
  for (const auto& [name, text] : tensors) {
    model.tensors.push_back(
        {.name = name,
         .shape = {std::ssize(text) / 4},
         .write_to = [bytes = std::as_bytes(std::span(text))](const OnnxTensor::Sink& sink) {
           sink(bytes.first(3));
           sink(bytes.subspan(3));
         }});
  }
  return model;
}

std::vector<std::string> fields_of(const std::string& message, std::uint32_t number) {
  std::vector<std::string> fields;
  for (protozero::pbf_reader reader(message); reader.next(number);) {
    fields.push_back(reader.get_bytes());
  }
  return fields;
}

/// As a runtime finds them.
Tensors tensors_in(const std::filesystem::path& path) {
  constexpr int kGraph = 7, kInitializer = 5, kName = 8, kRawData = 9, kExternalData = 13;
  Tensors tensors;
  for (const auto& tensor : fields_of(fields_of(read_file(path), kGraph).at(0), kInitializer)) {
    std::map<std::string, std::string> place;
    for (const std::string& entry : fields_of(tensor, kExternalData)) {
      place[fields_of(entry, 1).at(0)] = fields_of(entry, 2).at(0);
    }
    std::string& bytes = tensors[fields_of(tensor, kName).at(0)];
    if (place.empty()) {
      bytes = fields_of(tensor, kRawData).at(0);
      continue;
    }
    const std::size_t offset = std::stoul(place.at("offset"));
    EXPECT_EQ(offset % 4096, 0);
    bytes = read_file(path.parent_path() / place.at("location"))
                .substr(offset, std::stoul(place.at("length")));
  }
  return tensors;
}

TEST(OnnxWriter, LargeTensorsLeaveAModelThatIsOneByteTooLong) {
  const ScratchFolder folder;
  LocalStore store(folder.path());
  const OnnxModel model = model_of(kTensors);
  const std::uint64_t size = write_onnx(model, store, "whole.onnx").model_bytes;
  EXPECT_EQ(store.size("whole.onnx"), size);
  EXPECT_EQ(tensors_in(folder / "whole.onnx"), kTensors);
  EXPECT_THAT(write_onnx(model, store, "whole.onnx", size).data_name, IsEmpty());

  const OnnxFiles files = write_onnx(model, store, "in/parts.onnx", size - 1);
  EXPECT_EQ(files.data_name, "parts.onnx.data");
  EXPECT_EQ(store.size("in/parts.onnx.data"), files.data_bytes);
  EXPECT_LT(store.size("in/parts.onnx").value(), 1000);
  EXPECT_THAT(read_file(folder / "in/parts.onnx"), HasSubstr(kTensors.at("short")));
  EXPECT_EQ(tensors_in(folder / "in/parts.onnx"), kTensors);
}

TEST(OnnxWriter, AFailureLeavesTheOldFiles) {
  const ScratchFolder folder;
  LocalStore store(folder.path());
  write_onnx(model_of(kTensors), store, "model.onnx", 0);
  const Tensors others = {{"other", std::string(2000, 'd')}};
  OnnxModel shrunk = model_of(others);
  ++shrunk.tensors.front().shape.front();
  EXPECT_THROW(write_onnx(shrunk, store, "model.onnx", 0), Error);
  EXPECT_EQ(tensors_in(folder / "model.onnx"), kTensors);
}

class OnnxExport : public JobTest {
 protected:
  void train_with(const std::string& layer) {
    write_file(path("own.csv"), "x,y\n1,2\n3,4\n");
    write_file(path("own.toml"), R"(
data.train = "own.csv"
features = { x = { type = "number" }, y = { type = "number" } }
model.loss = { type = "custom", class = "squares", target = "y" }
model.layers = [{ name = "own", input = "x", )" +
                                     layer + " }]");
    run(HOLDFAST_SAMPLES " train own.toml --model-dir out");
  }
};

TEST_F(OnnxExport, RefusesACustomLayerByName) {
  train_with(R"(type = "custom", class = "product", options = { units = 1 })");
  EXPECT_THAT(refusal_of(HOLDFAST_SAMPLES " export out"),
              HasSubstr(R"(layer "own" is of the C++ class "product", which ONNX cannot hold)"));
  EXPECT_THAT(refusal_of("holdfast export out"), HasSubstr(R"(layer "own")"));
  EXPECT_FALSE(std::filesystem::exists(path("out/onnx")));
}

TEST_F(OnnxExport, ACustomLossIsNoObstacle) {
  train_with(R"(type = "dense", units = 1)");
  EXPECT_THAT(run(HOLDFAST_SAMPLES " export out").output(), HasSubstr("own: float32 [batch, 1]"));
  EXPECT_TRUE(tensors_in(path("out/onnx/model.onnx")).contains("own.kernel"));
}

}  // namespace
}  // namespace holdfast::export_test
