#include "compute/cuda/module/cudnn_convolver.h"

#include <array>
#include <deque>
#include <span>

// Algorithms are taken in the order of cuDNN's heuristics, and never by timing them or by how much
// memory is free: two workers must choose the same one, since it decides the rounding.

namespace holdfast {
namespace {

using Result = DnnProblem::Result;
using TensorOwner = CudaOwner<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;
using FilterOwner = CudaOwner<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor>;
using WindowOwner = CudaOwner<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor>;

constexpr std::string_view kDescribing = "describe a convolution";
constexpr std::size_t kMaxRoutines = 1024;
constexpr std::size_t kMostWorkspaceBytes = std::size_t{1} << 30U;

cudnnDataType_t type_of(const DnnProblem& problem) {
  return problem.type == FactorType::bf16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
}

TensorOwner describe_images(const DnnProblem& problem, int channels, int height, int width) {
  auto images = make_owned<TensorOwner>(kDescribing, cudnnCreateTensorDescriptor);
  check_cuda(cudnnSetTensor4dDescriptor(images.get(), CUDNN_TENSOR_NHWC, type_of(problem),
                                        problem.images, channels, height, width),
             kDescribing);
  return images;
}

/// Whether the problem is at fault, and not the installation. Falling back on a broken one would be
/// slow, and round unlike the other hosts. Each category of statuses has a thousand numbers.
bool is_unsupported(cudnnStatus_t status) {
  const bool is_broken = status >= CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER &&
                         status <= CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE;
  return !is_broken && status / 1000 == CUDNN_STATUS_NOT_SUPPORTED / 1000;
}

}  // namespace

/// One problem, and the ways to solve it.
class CudnnConvolver::Routine {
 public:
  Routine(cudnnHandle_t handle, const DnnProblem& it)
      : handle_(handle),
        result_(it.result),
        is_bf16_(it.type == FactorType::bf16),
        x_(describe_images(it, it.channels, it.down.extent, it.across.extent)),
        y_(describe_images(it, it.filters, it.down.stops, it.across.stops)),
        w_(make_owned<FilterOwner>(kDescribing, cudnnCreateFilterDescriptor)),
        window_(make_owned<WindowOwner>(kDescribing, cudnnCreateConvolutionDescriptor)) {
    check_cuda(cudnnSetFilter4dDescriptor(w_.get(), type_of(it), CUDNN_TENSOR_NHWC, it.filters,
                                          it.channels, it.down.taps, it.across.taps),
               kDescribing);
    check_cuda(cudnnSetConvolution2dDescriptor(window_.get(), it.down.padding, it.across.padding,
                                               it.down.stride, it.across.stride, it.down.dilation,
                                               it.across.dilation, CUDNN_CROSS_CORRELATION,
                                               CUDNN_DATA_FLOAT),
               kDescribing);
    // Left to itself, cuDNN rounds floats to TF32.
    set_math(is_bf16_ ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH);
    if (result_ == Result::y) {
      list<cudnnConvolutionFwdAlgoPerf_t>(cudnnGetConvolutionForwardAlgorithm_v7,
                                          cudnnGetConvolutionForwardWorkspaceSize, x_.get(),
                                          w_.get(), window_.get(), y_.get());
    } else if (result_ == Result::w) {
      list<cudnnConvolutionBwdFilterAlgoPerf_t>(cudnnGetConvolutionBackwardFilterAlgorithm_v7,
                                                cudnnGetConvolutionBackwardFilterWorkspaceSize,
                                                x_.get(), y_.get(), window_.get(), w_.get());
    } else {
      list<cudnnConvolutionBwdDataAlgoPerf_t>(cudnnGetConvolutionBackwardDataAlgorithm_v7,
                                              cudnnGetConvolutionBackwardDataWorkspaceSize,
                                              w_.get(), y_.get(), window_.get(), x_.get());
    }
  }

  /// The heuristics also name algorithms that turn out not to apply.
  bool run(const DnnTensors& tensors, CudnnConvolver& owner) {
    for (; !ways_.empty(); ways_.pop_front()) {
      const Way& way = ways_.front();
      set_math(way.math);
      const cudnnStatus_t status = attempt(way, tensors, owner.workspace_of(way.workspace_bytes));
      if (is_unsupported(status)) continue;
      check_cuda(status, "convolve");
      return true;
    }
    return false;
  }

 private:
  struct Way {
    int algorithm = 0;
    cudnnMathType_t math = CUDNN_FMA_MATH;
    std::size_t workspace_bytes = 0;
  };

  void set_math(cudnnMathType_t math) {
    check_cuda(cudnnSetConvolutionMathType(window_.get(), math), kDescribing);
  }

  template <class Rating, class Rate, class Measure, class... Descriptors>
  void list(Rate rate, Measure measure, Descriptors... descriptors) {
    constexpr int kMostRatings = 16;
    std::array<Rating, kMostRatings> ratings{};
    int count = 0;
    const cudnnStatus_t status =
        rate(handle_, descriptors..., kMostRatings, &count, ratings.data());
    if (is_unsupported(status)) return;
    check_cuda(status, "choose how to convolve");
    for (const Rating& rating : std::span(ratings).first(count)) {
      if (rating.status != CUDNN_STATUS_SUCCESS || rating.determinism != CUDNN_DETERMINISTIC) {
        continue;
      }
      Way way{.algorithm = rating.algo, .math = is_bf16_ ? rating.mathType : CUDNN_FMA_MATH};
      if (uses_atomics(way.algorithm)) continue;
      set_math(way.math);
      const cudnnStatus_t fit = measure(handle_, descriptors..., rating.algo, &way.workspace_bytes);
      if (is_unsupported(fit)) continue;
      check_cuda(fit, "choose how to convolve");
      if (way.workspace_bytes <= kMostWorkspaceBytes) ways_.push_back(way);
    }
  }

  /// A rating is for its own type of math, which need not be ours.
  bool uses_atomics(int algorithm) const {
    if (result_ == Result::x) return algorithm == CUDNN_CONVOLUTION_BWD_DATA_ALGO_0;
    return result_ == Result::w && (algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0 ||
                                    algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3);
  }

  cudnnStatus_t attempt(const Way& way, const DnnTensors& at, void* workspace) {
    const float one = 1;
    const float zero = 0;
    if (result_ == Result::y) {
      return cudnnConvolutionForward(handle_, &one, x_.get(), at.x, w_.get(), at.w, window_.get(),
                                     static_cast<cudnnConvolutionFwdAlgo_t>(way.algorithm),
                                     workspace, way.workspace_bytes, &zero, y_.get(), at.y);
    }
    if (result_ == Result::w) {
      return cudnnConvolutionBackwardFilter(
          handle_, &one, x_.get(), at.x, y_.get(), at.y, window_.get(),
          static_cast<cudnnConvolutionBwdFilterAlgo_t>(way.algorithm), workspace,
          way.workspace_bytes, &zero, w_.get(), at.w);
    }
    return cudnnConvolutionBackwardData(handle_, &one, w_.get(), at.w, y_.get(), at.y,
                                        window_.get(),
                                        static_cast<cudnnConvolutionBwdDataAlgo_t>(way.algorithm),
                                        workspace, way.workspace_bytes, &zero, x_.get(), at.x);
  }

  cudnnHandle_t handle_;
  Result result_;
  bool is_bf16_;
  TensorOwner x_;
  TensorOwner y_;
  FilterOwner w_;
  WindowOwner window_;
  /// The best first.
  std::deque<Way> ways_;
};

CudnnConvolver::CudnnConvolver(cudaStream_t stream)
    : stream_(stream), handle_(make_owned<decltype(handle_)>("start", cudnnCreate)) {
  check_cuda(cudnnSetStream(handle_.get(), stream), "start");
}

CudnnConvolver::~CudnnConvolver() = default;

bool CudnnConvolver::convolve(const DnnProblem& problem, const DnnTensors& tensors) {
  auto found = routines_.find(problem);
  if (found == routines_.end()) {
    if (routines_.size() == kMaxRoutines) routines_.clear();
    found = routines_.emplace(problem, std::make_unique<Routine>(handle_.get(), problem)).first;
  }
  return found->second->run(tensors, *this);
}

void* CudnnConvolver::workspace_of(std::size_t bytes) {
  if (bytes > workspace_bytes_) {
    check_cuda(cudaStreamSynchronize(stream_), "finish its work");
    workspace_.reset();
    workspace_.reset(allocate_on_gpu(bytes));
    workspace_bytes_ = bytes;
  }
  return workspace_.get();
}

}  // namespace holdfast
