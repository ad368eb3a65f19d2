#include "model/layers/augment.h"

#include <cmath>
#include <numbers>
#include <vector>

#include "model/layers/images.h"
#include "model/layers/types.h"

namespace holdfast {
namespace {

class Augment final : public Layer {
 public:
  Augment(const LayerContext& context, const AugmentSpec& spec)
      : shape_(image_shape(context.node.shape)),
        augmentation_(spec, context.node.name, shape_),
        y_(context) {}

  Values forward(const Pass& pass, std::span<const Values> inputs) override {
    if (!pass.noise) return inputs[0];
    distortions_.clear();
    for (std::size_t example = 0; example < pass.batch.size; ++example) {
      distortions_.push_back(augmentation_.draw(*pass.noise, example));
    }
    pass.device.images().distort(shape_, distortions_, inputs[0], y_.values(pass));
    return y_.values(pass);
  }

 private:
  ImageShape shape_;
  Augmentation augmentation_;
  std::vector<Distortion> distortions_;
  ExampleArray y_;
};

}  // namespace

Distortion Augmentation::draw(RandomKey noise, std::size_t example) const {
  // Every number is drawn whether or not its key is set, so that no key changes another's effect.
  RandomStream random(noise.with(name_hash_).with(example));
  const auto within = [&](double most) { return most * ((2 * random.uniform()) - 1); };
  const auto sign = [&](bool may_flip) { return random.uniform() < 0.5 && may_flip ? -1.0 : 1.0; };
  const double horizontal = sign(spec_.flip_horizontal);
  const double vertical = sign(spec_.flip_vertical);
  const double scale = 1 + within(spec_.zoom);
  const double angle = within(spec_.rotate) * std::numbers::pi / 180;
  const double cosine = scale * std::cos(angle);
  const double sine = scale * std::sin(angle);

  // It flips, zooms and turns about the centre, and then moves.
  Distortion distortion{.affine = {.right = {horizontal * cosine, horizontal * sine},
                                   .down = {vertical * -sine, vertical * cosine}}};
  const auto width = static_cast<double>(shape_.width);
  const auto height = static_cast<double>(shape_.height);
  const ImagePoint centre = distortion.affine({width / 2, height / 2});
  distortion.affine.origin.x = (width * (0.5 + within(spec_.translate))) - centre.x;
  distortion.affine.origin.y = (height * (0.5 + within(spec_.translate))) - centre.y;
  distortion.contrast += within(spec_.contrast);
  distortion.brightness += within(spec_.brightness);
  return distortion;
}

void plan(const AugmentSpec& /*spec*/, NodeBuilder& builder) {
  const GraphNode& input = image_input(builder);
  if (input.trainable) {
    builder.refuse(
        "has no gradient, so it cannot read {}; put it before the layers that are trained",
        label(input));
  }
  builder.set_shape(input.shape);
}

std::unique_ptr<Layer> make_layer(const AugmentSpec& spec, const LayerContext& context) {
  return std::make_unique<Augment>(context, spec);
}

}  // namespace holdfast
