#include "model/provider/eval_images.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "compute/cpu/cpu_device.h"
#include "data/formats/pixels.h"
#include "model/detection/detector.h"
#include "model/id_finder.h"
#include "model/network.h"

namespace holdfast {
namespace {

using Colour = std::array<std::uint8_t, 3>;

// Three rows of noise would come to 1.4 MB.
constexpr std::uint32_t kShownExamples = 6;
constexpr std::size_t kLongestSide = 160;
constexpr std::size_t kMargin = 2;
/// Fewer numbers along a side are a table, and no picture.
constexpr std::int64_t kShortestSide = 8;
constexpr float kLeastScore = 0.3F;
constexpr Colour kMarked{40, 220, 90};
constexpr Colour kFound{255, 50, 50};

bool looks_like_image(const GraphNode& node) {
  const Shape& shape = node.shape;
  if (is_feature(node, FeatureInput::Encoding::image)) return true;
  return is_feature(node, FeatureInput::Encoding::numbers) &&
         (shape.size() == 2 || (shape.size() == 3 && (shape[2] == 1 || shape[2] == 3))) &&
         std::min(shape[0], shape[1]) >= kShortestSide;
}

/// The first image that `node` is, or is made from.
std::optional<std::size_t> image_behind(const Graph& graph, std::size_t node) {
  const std::vector<bool> is_read = ancestry(graph, {node});
  for (std::size_t place = 0; place < graph.nodes.size(); ++place) {
    if (is_read[place] && looks_like_image(graph.nodes[place])) return place;
  }
  return std::nullopt;
}

/// A loss that has the model make an image, or find boxes in one. `input` and `pattern` are indices
/// of nodes.
struct Subject {
  GraphLoss loss;
  std::size_t input = 0;
  /// The image whose shape the target has; nothing for boxes.
  std::optional<std::size_t> pattern;
};

std::optional<Subject> find_subject(const Graph& graph) {
  const auto floats = [&](std::size_t node) { return unit_size(graph.nodes[node].shape); };
  for (const GraphLoss& loss : graph.losses) {
    const std::optional<std::size_t> input = image_behind(graph, loss.prediction);
    if (!input) continue;
    if (loss.type == LossType::ssd) return Subject{.loss = loss, .input = *input};
    const std::optional<std::size_t> pattern = image_behind(graph, loss.target);
    if (pattern && floats(*pattern) == floats(loss.target) &&
        floats(*pattern) == floats(loss.prediction)) {
      return Subject{.loss = loss, .input = *input, .pattern = pattern};
    }
  }
  return std::nullopt;
}

/// Tiles of one size: a column for each example.
class Sheet {
 public:
  Sheet(const Shape& tile, std::size_t rows, std::size_t columns) : columns_(columns) {
    const auto longest = static_cast<std::size_t>(std::max(tile[0], tile[1]));
    const auto fitted = [&](std::size_t side) {
      return std::max<std::size_t>(side * std::min(longest, kLongestSide) / longest, 1);
    };
    height_ = fitted(tile[0]);
    width_ = fitted(tile[1]);
    pixels_ = {.height = (rows * (height_ + kMargin)) - kMargin,
               .width = (columns * (width_ + kMargin)) - kMargin,
               .channels = Colour().size()};
    pixels_.samples.assign(pixels_.height * pixels_.row_bytes(), 255);
  }

  /// Fills the next row with `images` of `shape`. White is the greatest value of `scale`, and black
  /// is its least value, or 0 if that is lower.
  void add_row(ConstMatrix images, const Shape& shape, ConstMatrix scale) {
    const auto [least, greatest] = std::ranges::minmax(scale.values());
    const float black = std::min(least, 0.0F);
    const std::size_t channels = shape.size() == 3 ? shape[2] : 1;
    for (std::size_t column = 0; column < columns_; ++column) {
      const std::span<const float> image = images.values().subspan(column * unit_size(shape));
      for (std::size_t y = 0; y < height_; ++y) {
        for (std::size_t x = 0; x < width_; ++x) {
          const std::size_t pixel = (y * shape[0] / height_ * shape[1]) + (x * shape[1] / width_);
          Colour colour{};
          for (std::size_t channel = 0; channel < colour.size(); ++channel) {
            const float value = image[(pixel * channels) + (channel % channels)];
            colour[channel] = step_of((value - black) / (greatest - black), 256);
          }
          paint(rows_, column, y, x, colour);
        }
      }
    }
    ++rows_;
  }

  /// Draws a box on a tile of the last row.
  void outline(std::size_t column, const Box& box, Colour colour) {
    const std::size_t top = step_of(box.top, height_);
    const std::size_t bottom = step_of(box.bottom, height_);
    const std::size_t left = step_of(box.left, width_);
    const std::size_t right = step_of(box.right, width_);
    for (std::size_t y = top; y <= bottom; ++y) {
      for (std::size_t x = left; x <= right; ++x) {
        if (y == top || y == bottom || x == left || x == right) {
          paint(rows_ - 1, column, y, x, colour);
        }
      }
    }
  }

  EvalImage finish(std::string name, std::string caption) const {
    return {.name = std::move(name),
            .caption = std::move(caption),
            .height = static_cast<std::uint32_t>(pixels_.height),
            .width = static_cast<std::uint32_t>(pixels_.width),
            .png = encode_png(pixels_)};
  }

 private:
  /// The nearest of `steps` steps from 0 to 1. NaN gives 0.
  static std::size_t step_of(float share, std::size_t steps) {
    return share > 0 ? std::lround(std::min(share, 1.0F) * static_cast<float>(steps - 1)) : 0;
  }

  void paint(std::size_t row, std::size_t column, std::size_t y, std::size_t x, Colour colour) {
    const std::size_t down = (row * (height_ + kMargin)) + y;
    const std::size_t across = (column * (width_ + kMargin)) + x;
    std::ranges::copy(colour, &pixels_.samples[((down * pixels_.width) + across) * colour.size()]);
  }

  std::size_t columns_;
  std::size_t rows_ = 0;
  /// The size of one tile.
  std::size_t height_ = 0;
  std::size_t width_ = 0;
  Pixels pixels_;
};

EvalImage draw_outputs(const Network& network, const Batch& batch, const Subject& subject) {
  const GraphNode& input = network.graph().nodes[subject.input];
  const GraphNode& pattern = network.graph().nodes[*subject.pattern];
  const ConstMatrix inputs = network.result(subject.input);
  const ConstMatrix targets = network.result(subject.loss.target);
  const bool reconstructs = subject.input == subject.pattern;
  Sheet sheet(pattern.shape, reconstructs ? 2 : 3, batch.size);
  sheet.add_row(inputs, input.shape, inputs);
  if (!reconstructs) sheet.add_row(targets, pattern.shape, targets);
  sheet.add_row(network.result(subject.loss.prediction), pattern.shape, targets);
  return reconstructs
             ? sheet.finish("reconstructions/" + pattern.name, "inputs above their reconstructions")
             : sheet.finish("outputs/" + pattern.name, "from the top: inputs, targets, outputs");
}

EvalImage draw_boxes(const Network& network, const Batch& batch, const Subject& subject) {
  const Graph& graph = network.graph();
  const GraphNode& input = graph.nodes[subject.input];
  const ConstMatrix inputs = network.result(subject.input);
  Detector detector(graph, graph.nodes[subject.loss.prediction]);
  const std::vector<Box>& frames = batch.columns[detector.column()].frames;
  const Column& marks =
      batch.columns[std::get<FeatureInput>(graph.nodes[subject.loss.target].kind).column];

  Sheet sheet(input.shape, 2, batch.size);
  sheet.add_row(inputs, input.shape, inputs);
  auto mark = marks.boxes.begin();
  for (std::size_t example = 0; example < batch.size; ++example) {
    for (const auto end = mark + marks.lengths[example]; mark != end; ++mark) {
      sheet.outline(example, into_frame(mark->box, frames[example]), kMarked);
    }
  }
  sheet.add_row(inputs, input.shape, inputs);
  for (std::size_t example = 0; example < batch.size; ++example) {
    for (const Detection& found :
         detector.detect(network.result(subject.loss.prediction), batch, example)) {
      if (found.score < kLeastScore) break;
      sheet.outline(example, into_frame(found.box, frames[example]), kFound);
    }
  }
  return sheet.finish("detections/" + input.name, "the data's boxes above those that it finds");
}

}  // namespace

std::vector<EvalImage> draw_eval_images(const Job& job, Dataset& data, std::uint32_t lanes,
                                        WeightReader& weights) {
  Graph graph = build_graph(job);
  const std::optional<Subject> subject = find_subject(graph);
  if (!subject) return {};
  Batch batch;
  data.read({.lanes = lanes, .examples = std::min(kShownExamples, inference_batch_size(graph))},
            batch);
  if (batch.size == 0) return {};

  const std::unique_ptr<Device> device = make_cpu_device(job.train.threads);
  Network network(std::move(graph), *device);
  std::vector<Lookup> lookups;
  IdFinder().find(network.graph().layout.tables, batch, lookups);
  weights.look_up({&lookups, 1});
  network.evaluate(batch, weights.dense(), lookups);
  return {(subject->pattern ? draw_outputs : draw_boxes)(network, batch, *subject)};
}

}  // namespace holdfast
