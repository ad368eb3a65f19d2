#include "compute/cpu/matmul.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <exception>
#include <functional>
#include <utility>

#include "compute/cpu/kernels.h"
#include "compute/cpu/openmp_threads.h"
#include "core/base/error.h"
#include "core/math/vector.h"

namespace holdfast {
namespace {

/// For smaller matrices, listing the terms costs more than it could save.
constexpr std::size_t kLeastSparseExtent = 64;
/// The sparse kernel loads a vector for each multiplication, so it cannot win beyond this.
constexpr double kMostSparseDensity = 0.6;
constexpr double kDensityClasses = 16;
/// Packed weights beyond this would come from main memory, as the weights themselves do.
constexpr std::size_t kMostKeptFloats = (32 << 20) / sizeof(float);
/// Fewer multiplications are over before other threads have woken.
constexpr std::size_t kLeastSharedWork = 1 << 20;

/// A quarter of the second-level cache, which also holds the next block and the left factor.
std::size_t block_floats_of_machine() {
  const long bytes = std::clamp(::sysconf(_SC_LEVEL2_CACHE_SIZE), 256L << 10, 4L << 20);
  return static_cast<std::size_t>(bytes) / 4 / sizeof(float);
}

void apply(const Epilogue& epilogue, Matrix product) {
  if (epilogue.rectifies || !epilogue.bias.empty()) {
    activate({.function = epilogue.rectifies ? Nonlinearity::relu : Nonlinearity::identity,
              .x = product,
              .bias = epilogue.bias,
              .y = product});
  }
  if (const auto& mask = epilogue.dropout)
    dropout(product.values(), mask->rate, mask->key, product.values());
}

template <class Float>
Oriented<Float> turned(Oriented<Float> matrix) {
  std::swap(matrix.rows, matrix.columns);
  matrix.is_turned = !matrix.is_turned;
  return matrix;
}

/// Part `index` of `parts`, which begins at a multiple of `unit`.
Stretch share_of(std::size_t total, std::size_t unit, std::size_t index, std::size_t parts) {
  const auto edge = [&](std::size_t part) {
    return std::min(total, (total + unit - 1) / unit * part / parts * unit);
  };
  return {edge(index), edge(index + 1) - edge(index)};
}

}  // namespace

Matmul::Matmul(std::uint32_t threads)
    : block_floats_(block_floats_of_machine()), passing_(threads) {
  expect(threads > 0, "a matmul needs a thread");
}

void Matmul::hold(std::span<const float> weights) {
  held_ = weights;
  for (auto& [place, factor] : held_factors_) {
    factor.earlier_uses = std::exchange(factor.uses, 0);
    if (factor.panels.use == Panels::Use::packed) factor.panels.use = Panels::Use::keeping;
  }
}

void Matmul::multiply(ConstMatrix left, ConstMatrix right, Transpose transpose, Matrix product,
                      const Epilogue& epilogue) {
  const std::size_t inner = inner_extent(left, right, transpose, product);
  expect(epilogue.bias.empty() || epilogue.bias.size() == product.columns(),
         "a bias is as long as a row");
  // A batch of empty sequences has no steps.
  if (inner == 0 || product.rows() == 0) {
    std::ranges::fill(product.values(), 0.0F);
    return apply(epilogue, product);
  }
  const DenseProduct work{.left = {left, transpose == Transpose::left},
                          .right = {right, transpose == Transpose::right},
                          .product = product,
                          .rows = {0, product.rows()},
                          .columns = {0, product.columns()},
                          .epilogue = epilogue,
                          .block_floats = block_floats_};
  if (passing_.size() > 1 && product.values().size() * inner >= kLeastSharedWork)
    return multiply_on_threads(work);
  if (std::min({product.rows(), product.columns(), inner}) < kLeastSparseExtent)
    return multiply_dense(work, panels_for(work.right));
  multiply_timed(work, left, right, transpose);
}

void Matmul::multiply_timed(const DenseProduct& work, ConstMatrix left, ConstMatrix right,
                            Transpose transpose) {
  std::array<Kernel, KernelTimer::kMostKernels> kernels{Kernel::dense};
  std::size_t count = 1;
  const auto consider = [&](Kernel kernel, ConstMatrix factor) {
    const double density = std::min(SparseMatmul::density_of(factor), kMostSparseDensity);
    if (density == kMostSparseDensity) return std::size_t{0};
    kernels.at(count++) = kernel;
    return 1 + static_cast<std::size_t>(density * kDensityClasses);
  };
  const std::size_t left_class = consider(Kernel::sparse_left, left);
  // Only in a weight's gradient is the right factor no weight.
  const std::size_t right_class =
      transpose == Transpose::left ? consider(Kernel::sparse_right, right) : 0;
  if (count == 1) return multiply_dense(work, panels_for(work.right));

  KernelTimer& timer = timers_[{static_cast<std::size_t>(transpose),
                                std::bit_floor(work.rows.count), std::bit_floor(work.columns.count),
                                std::bit_floor(work.right.rows), left_class, right_class}];
  const std::size_t choice = timer.choose(count);
  const auto began = std::chrono::steady_clock::now();
  if (!multiply_sparse(work, kernels.at(choice))) multiply_dense(work, panels_for(work.right));
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
  timer.record(choice,
               took.count() / static_cast<double>(work.product.values().size() * work.right.rows));
}

bool Matmul::multiply_sparse(const DenseProduct& work, Kernel kernel) {
  if (kernel == Kernel::dense) return false;
  const Oriented<float> product(work.product, false);
  const bool is_done =
      kernel == Kernel::sparse_left
          ? sparse_.multiply(work.left, work.right, product)
          : sparse_.multiply(turned(work.right), turned(work.left), turned(product));
  if (is_done) apply(work.epilogue, work.product);
  return is_done;
}

void Matmul::multiply_on_threads(const DenseProduct& work) {
  const std::size_t parts = passing_.size();
  // Threads that share out the rows must each pack all of the right factor.
  const bool by_columns = work.columns.count >= parts * kTileColumns;
  std::vector<std::exception_ptr> errors(parts);
  const OpenMpThreads threads(static_cast<int>(parts));
#pragma omp parallel for
  for (std::size_t index = 0; index < parts; ++index) {
    DenseProduct part = work;
    Stretch& shared = by_columns ? part.columns : part.rows;
    shared = share_of(shared.count, by_columns ? kTileColumns : kTileRows, index, parts);
    try {
      if (shared.count > 0) multiply_dense(part, passing_[index]);
    } catch (...) {
      errors[index] = std::current_exception();
    }
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

Panels& Matmul::panels_for(const Factor& right) {
  const std::size_t floats = right.rows * right.columns;
  if (held_.empty() || std::less()(right.start, held_.data()) ||
      std::greater()(right.start + floats, held_.data() + held_.size())) {
    return passing_.front();
  }
  HeldFactor& factor = held_factors_[{static_cast<std::size_t>(right.start - held_.data()),
                                      right.rows, right.columns, right.is_turned ? 1U : 0U}];
  // Keeping a factor that is used once would only push other things out of the caches.
  const bool is_reused = std::max(++factor.uses, factor.earlier_uses) > 1;
  Panels& panels = factor.panels;
  if (is_reused && panels.use == Panels::Use::passing && kept_floats_ + floats <= kMostKeptFloats) {
    kept_floats_ += floats;
    panels.use = Panels::Use::keeping;
  }
  return is_reused && panels.use != Panels::Use::passing ? panels : passing_.front();
}

}  // namespace holdfast
