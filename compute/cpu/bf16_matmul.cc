#include "compute/cpu/bf16_matmul.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <oneapi/dnnl/dnnl.hpp>

#include "compute/cpu/openmp_threads.h"
#include "core/base/error.h"

namespace holdfast {
namespace {

constexpr std::size_t kMaxRoutines = 1024;

/// A primitive takes a millisecond to make, and the steps of a batch's sequences are another number
/// each time. So rows of zeros are added, up to one of eight numbers between two powers of two.
std::size_t padded_rows(std::size_t rows) {
  const std::size_t step = std::max<std::size_t>(std::bit_floor(rows) / 8, 1);
  return (rows + step - 1) / step * step;
}

}  // namespace

class Bf16Matmul::Routine {
 public:
  explicit Routine(const Problem& it) {
    using enum dnnl::memory::data_type;
    const dnnl::memory left = view(it.m, it.k, bf16, it.transpose == Transpose::left);
    const dnnl::memory right = view(it.k, it.n, bf16, it.transpose == Transpose::right);
    const dnnl::memory product = view(it.m, it.n, f32, false);
    dnnl::primitive_attr attributes;
    // The library's own scratchpad would tie the primitive to the thread that made it.
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
#if DNNL_VERSION_MAJOR >= 3
    const dnnl::matmul::primitive_desc description(engine_, left.get_desc(), right.get_desc(),
                                                   product.get_desc(), attributes);
#else
    const dnnl::matmul::primitive_desc description(
        {left.get_desc(), right.get_desc(), product.get_desc()}, attributes, engine_);
#endif
    primitive_ = dnnl::matmul(description);
    arguments_ = {{DNNL_ARG_SRC, left},
                  {DNNL_ARG_WEIGHTS, right},
                  {DNNL_ARG_DST, product},
                  {DNNL_ARG_SCRATCHPAD, dnnl::memory(description.scratchpad_desc(), engine_)}};
  }

  void run(void* left, void* right, float* product) {
    arguments_.at(DNNL_ARG_SRC).set_data_handle(left);
    arguments_.at(DNNL_ARG_WEIGHTS).set_data_handle(right);
    arguments_.at(DNNL_ARG_DST).set_data_handle(product);
    primitive_.execute(stream_, arguments_);
    stream_.wait();
  }

 private:
  dnnl::memory view(std::size_t rows, std::size_t columns, dnnl::memory::data_type type,
                    bool is_turned) const {
    const dnnl::memory::dims extents{static_cast<std::int64_t>(rows),
                                     static_cast<std::int64_t>(columns)};
    const auto order = is_turned ? dnnl::memory::format_tag::ba : dnnl::memory::format_tag::ab;
    return {{extents, type, order}, engine_, DNNL_MEMORY_NONE};
  }

  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  dnnl::matmul primitive_;
  std::unordered_map<int, dnnl::memory> arguments_;
};

Bf16Matmul::Bf16Matmul(std::uint32_t threads) : threads_(static_cast<int>(threads)) {}

Bf16Matmul::~Bf16Matmul() = default;

void Bf16Matmul::multiply(ConstMatrix left, ConstMatrix right, Transpose transpose,
                          Matrix product) {
  const std::size_t inner = inner_extent(left, right, transpose, product);
  if (inner == 0 || product.rows() == 0) {
    std::ranges::fill(product.values(), 0.0F);
    return;
  }
  const bool turn_left = transpose == Transpose::left;
  const std::size_t rows = padded_rows(left.rows());
  const Problem problem{.transpose = transpose,
                        .m = turn_left ? product.rows() : rows,
                        .n = product.columns(),
                        .k = turn_left ? rows : inner};
  const bool is_padded = problem.m > product.rows();
  if (is_padded) padded_product_.resize(std::max(padded_product_.size(), problem.m * problem.n));

  const OpenMpThreads threads(threads_);
  try {
    routine_for(problem).run(left_.round(left.values(), problem.m * problem.k),
                             right_.round(right.values(), problem.k * problem.n),
                             is_padded ? padded_product_.data() : product.values().data());
  } catch (const dnnl::error& error) {
    throw Error(fmt::format("oneDNN cannot multiply [{}, {}] by [{}, {}] in bf16: {}", problem.m,
                            problem.k, problem.k, problem.n, error.what()));
  }
  if (is_padded)
    std::copy_n(padded_product_.data(), product.values().size(), product.values().data());
}

Bf16Matmul::Routine& Bf16Matmul::routine_for(const Problem& problem) {
  if (const auto found = routines_.find(problem); found != routines_.end()) return *found->second;
  if (routines_.size() == kMaxRoutines) routines_.clear();
  return *routines_.emplace(problem, std::make_unique<Routine>(problem)).first->second;
}

}  // namespace holdfast
