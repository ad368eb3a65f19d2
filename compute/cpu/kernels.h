#pragma once

#include <span>

#include "compute/device.h"
#include "compute/image_ops.h"

// The operations of Device and ImageOps that the CPU computes in the project's own loops. Each has
// the name and the contract of the operation. They keep no state, so any thread may call them.

namespace holdfast {

// activations.cc
void activate(const ActivationOp& step);
void activation_gradient(const ActivationOp& step, Matrix gradient, std::span<float> bias_gradient);

// losses.cc
void softmax(ConstMatrix x, Matrix y);
void softmax_gradient(ConstMatrix y, Matrix gradient);
double score(const LossOp& scoring);

// bags.cc
void gather(ConstMatrix table, const Bags& bags, std::size_t first, Matrix y);
void scatter(ConstMatrix gradient, const Bags& bags, std::size_t first, Matrix table_gradient);

// pairs.cc
void pair_dots(const Vectors& vectors, Matrix y);
void pair_dots_gradient(const Vectors& vectors, ConstMatrix gradient, Matrix x_gradient);
void pair_sum(const Vectors& vectors, Matrix y);
void pair_sum_gradient(const Vectors& vectors, ConstMatrix gradient, Matrix x_gradient);

// pooling.cc
void pool(const PoolOp& step, std::span<const float> x, std::span<float> y);
void pool_gradient(const PoolOp& step, std::span<const float> x, std::span<const float> y,
                   std::span<const float> gradient, std::span<float> x_gradient);

// standardize.cc
void moments(ConstMatrix x, std::span<float> mean, std::span<float> variance);
void standardize(const StandardizeOp& step, ConstMatrix x, Matrix y);
void standardize_gradient(const StandardizeOp& step, Matrix gradient);
void standardize_tensor_gradients(const StandardizeOp& step, ConstMatrix x, ConstMatrix gradient,
                                  std::span<float> gamma_gradient, std::span<float> beta_gradient);
void standardize_batch_gradient(const StandardizeOp& step, ConstMatrix x,
                                std::span<const float> gamma_gradient,
                                std::span<const float> beta_gradient, Matrix gradient);

// distort.cc
void distort(const ImageShape& shape, std::span<const Distortion> distortions,
             std::span<const float> x, std::span<float> y);

}  // namespace holdfast
