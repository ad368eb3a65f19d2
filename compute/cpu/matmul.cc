#include "compute/cpu/matmul.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <oneapi/dnnl/dnnl.hpp>
#include <optional>

#include "compute/cpu/openmp_threads.h"
#include "core/base/error.h"

// oneDNN has two ways to multiply. On AVX-512 its sgemm is the faster by a third, except when the
// left factor is transposed, as for a weight gradient: there its matmul primitive is, by as much.
// The choice is fixed rather than timed, because it decides the rounding.

namespace holdfast {
namespace {

/// Bounds the cache. Shapes recur, so only a model with very many reaches it.
constexpr std::size_t kMaxKernels = 1024;

std::int64_t extent(std::size_t count) { return static_cast<std::int64_t>(count); }

/// How many of the factors' rows go to a primitive, which takes a millisecond to make for each
/// shape. The steps of a batch's sequences are another number each time, so large numbers are
/// rounded down to one of eight between each two powers of two, and sgemm adds the rest.
std::size_t rows_for_primitive(std::size_t rows) {
  constexpr std::size_t kMostExactRows = 128;
  return rows <= kMostExactRows ? rows : rows - (rows % (std::bit_floor(rows) / 8));
}

/// Sets `product` to left·right, plus `kept` times what it held.
void sgemm(ConstMatrix left, ConstMatrix right, Transpose transpose, float kept, Matrix product) {
  const bool turn_left = transpose == Transpose::left;
  dnnl::error::wrap_c_api(
      dnnl_sgemm(turn_left ? 'T' : 'N', transpose == Transpose::right ? 'T' : 'N',
                 extent(product.rows()), extent(product.columns()),
                 extent(turn_left ? left.rows() : left.columns()), 1, left.values().data(),
                 extent(left.columns()), right.values().data(), extent(right.columns()), kept,
                 product.values().data(), extent(product.columns())),
      "sgemm failed");
}

ConstMatrix rows_from(std::size_t first, ConstMatrix matrix) {
  return {matrix.values().subspan(first * matrix.columns()), matrix.columns()};
}

}  // namespace

/// A matmul primitive for one shape, with all that it needs to run.
class Matmul::LeftTransposed {
 public:
  explicit LeftTransposed(const Extents& extents)
      : left_(view(extents.m, extents.k, dnnl::memory::format_tag::ba)),
        right_(view(extents.k, extents.n, dnnl::memory::format_tag::ab)),
        product_(view(extents.m, extents.n, dnnl::memory::format_tag::ab)) {
    dnnl::primitive_attr attributes;
    // The library's own scratchpad would tie the primitive to the thread that made it.
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
#if DNNL_VERSION_MAJOR >= 3
    const dnnl::matmul::primitive_desc description(engine_, left_.get_desc(), right_.get_desc(),
                                                   product_.get_desc(), attributes);
#else
    const dnnl::matmul::primitive_desc description(
        {left_.get_desc(), right_.get_desc(), product_.get_desc()}, attributes, engine_);
#endif
    scratchpad_ = dnnl::memory(description.scratchpad_desc(), engine_);
    primitive_ = dnnl::matmul(description);
  }

  /// Reads only as many rows of the factors as its shape has.
  void run(ConstMatrix left, ConstMatrix right, Matrix product) {
    // NOLINTBEGIN(cppcoreguidelines-pro-type-const-cast): oneDNN only reads its factors.
    left_.set_data_handle(const_cast<float*>(left.values().data()));
    right_.set_data_handle(const_cast<float*>(right.values().data()));
    // NOLINTEND(cppcoreguidelines-pro-type-const-cast)
    product_.set_data_handle(product.values().data());
    // The C++ wrapper would allocate this list on every call.
    const std::array<dnnl_exec_arg_t, 4> arguments{{{DNNL_ARG_SRC, left_.get()},
                                                    {DNNL_ARG_WEIGHTS, right_.get()},
                                                    {DNNL_ARG_DST, product_.get()},
                                                    {DNNL_ARG_SCRATCHPAD, scratchpad_.get()}}};
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(primitive_.get(), stream_.get(), arguments.size(), arguments.data()),
        "matmul failed");
    stream_.wait();
  }

 private:
  dnnl::memory view(std::int64_t rows, std::int64_t columns, dnnl::memory::format_tag order) const {
    return {{{rows, columns}, dnnl::memory::data_type::f32, order}, engine_, DNNL_MEMORY_NONE};
  }

  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  dnnl::memory left_;
  dnnl::memory right_;
  dnnl::memory product_;
  dnnl::memory scratchpad_;
  dnnl::matmul primitive_;
};

Matmul::Matmul(std::uint32_t threads) : threads_(static_cast<int>(threads)) {
  expect(threads_ > 0, "a matmul needs a thread");
  // oneDNN generates sgemm's kernels on first use, which takes as long as twenty slices. A spare
  // worker should have done that before it is needed.
  const std::array<float, 4> factor{};
  std::array<float, 4> product{};
  for (const Transpose transpose : {Transpose::neither, Transpose::right}) {
    multiply({factor, 2}, {factor, 2}, transpose, {product, 2});
  }
}

Matmul::~Matmul() = default;

void Matmul::multiply(ConstMatrix left, ConstMatrix right, Transpose transpose, Matrix product) {
  const bool turn_left = transpose == Transpose::left;
  const std::size_t inner = inner_extent(left, right, transpose, product);
  const Extents extents{
      .m = extent(product.rows()), .n = extent(product.columns()), .k = extent(inner)};

  // A batch of empty sequences has no steps.
  if (inner == 0 || product.rows() == 0) {
    std::ranges::fill(product.values(), 0.0F);
    return;
  }

  if (threads_ == 1 && sparse_.multiply(left, right, transpose, product)) return;

  const OpenMpThreads threads(threads_);
  try {
    if (!turn_left) return sgemm(left, right, transpose, 0, product);
    const std::size_t head = rows_for_primitive(inner);
    kernel_for({.m = extents.m, .n = extents.n, .k = extent(head)}).run(left, right, product);
    if (head < inner) sgemm(rows_from(head, left), rows_from(head, right), transpose, 1, product);
  } catch (const dnnl::error& error) {
    throw Error(fmt::format("oneDNN cannot multiply [{}, {}] by [{}, {}]: {}{}", extents.m,
                            extents.k, extents.k, extents.n, error.what(),
                            error.status == dnnl_out_of_memory ? " (out of memory)" : ""));
  }
}

Matmul::LeftTransposed& Matmul::kernel_for(const Extents& extents) {
  if (const auto found = kernels_.find(extents); found != kernels_.end()) return *found->second;
  if (kernels_.size() == kMaxKernels) kernels_.clear();
  return *kernels_.emplace(extents, std::make_unique<LeftTransposed>(extents)).first->second;
}

std::string Matmul::instruction_set() {
  // Each set's value has the bits of those that it extends. What came after AVX-512 is for other
  // types than float.
  const auto has = [](dnnl::cpu_isa wanted) {
    const auto bits = static_cast<unsigned>(wanted);
    return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) == bits;
  };
  if (has(dnnl::cpu_isa::avx512_core)) return "avx512_core";
  if (has(dnnl::cpu_isa::avx2)) return "avx2";
  if (has(dnnl::cpu_isa::avx)) return "avx";
  if (has(dnnl::cpu_isa::sse41)) return "sse41";
  return "generic";
}

}  // namespace holdfast
