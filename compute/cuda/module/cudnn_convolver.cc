#include "compute/cuda/module/cudnn_convolver.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

// Engines are taken in the order of cuDNN's heuristics, and never by timing them or by how much
// memory is free: two workers must choose the same one, since it decides the rounding.

namespace holdfast {
namespace {

using Result = DnnProblem::Result;
using Int = std::int64_t;

constexpr std::string_view kDescribing = "describe a convolution";
constexpr std::string_view kChoosing = "choose how to convolve";
constexpr std::size_t kMostPlans = 1024;
constexpr Int kMostWorkspaceBytes = Int{1} << 30U;
/// cuDNN's ids for x, w and y.
constexpr std::array<Int, 3> kTensorIds{0, 1, 2};

/// Whether the installation or the GPU is at fault, and not the problem. Going on to another engine
/// would then be slow, and round unlike the other hosts.
bool is_fault_of_host(cudnnStatus_t status) {
  constexpr int kStatusesInCategory = 1000;
  return status == CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER ||
         status == CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDART ||
         status == CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING ||
         status == CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE ||
         status / kStatusesInCategory == CUDNN_STATUS_NOT_INITIALIZED / kStatusesInCategory ||
         status / kStatusesInCategory == CUDNN_STATUS_EXECUTION_FAILED / kStatusesInCategory ||
         status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
         status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
}

/// Any object of cuDNN's graph API.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t handle = nullptr;
    check_cuda(cudnnBackendCreateDescriptor(type, &handle), kDescribing);
    handle_.reset(handle);
  }

  cudnnBackendDescriptor_t handle() const { return handle_.get(); }

  template <class Value, std::size_t kCount>
  void set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
           const std::array<Value, kCount>& values) {
    check_cuda(cudnnBackendSetAttribute(handle(), name, type, kCount,
                                        static_cast<const void*>(values.data())),
               kDescribing);
  }
  template <class Value>
  void set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, Value value) {
    set(name, type, std::array{value});
  }
  void set(cudnnBackendAttributeName_t name, const Descriptor& part) {
    set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, part.handle());
  }

  void finish() const { check_cuda(cudnnBackendFinalize(handle()), kDescribing); }
  /// False if cuDNN cannot do what it describes.
  bool try_finish() const {
    const cudnnStatus_t status = cudnnBackendFinalize(handle());
    if (is_fault_of_host(status)) check_cuda(status, kChoosing);
    return status == CUDNN_STATUS_SUCCESS;
  }

  /// Returns how many there are. With no room, it only counts them.
  template <class Value>
  std::size_t get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                  std::span<Value> room) const {
    Int count = 0;
    check_cuda(cudnnBackendGetAttribute(handle(), name, type, std::ssize(room), &count,
                                        static_cast<void*>(room.data())),
               kChoosing);
    return room.empty() ? count : std::min<std::size_t>(count, room.size());
  }
  std::vector<Descriptor> parts(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                                std::size_t most) const {
    std::vector<Descriptor> found;
    std::vector<cudnnBackendDescriptor_t> handles;
    while (found.size() < most) handles.push_back(found.emplace_back(type).handle());
    const std::size_t count = get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::span(handles));
    while (found.size() > count) found.pop_back();
    return found;
  }

 private:
  CudaOwner<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> handle_;
};

/// Its channels lie side by side.
Descriptor describe_tensor(Int id, FactorType type, Int count, Int channels, Int height,
                           Int width) {
  Descriptor tensor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id);
  tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
             type == FactorType::bf16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT);
  tensor.set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64,
             std::array{count, channels, height, width});
  tensor.set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64,
             std::array{height * width * channels, Int{1}, width * channels, channels});
  tensor.set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, Int{DnnTensors::kAlignment});
  tensor.finish();
  return tensor;
}

Descriptor describe_window(const DnnProblem& it) {
  Descriptor window(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  const auto set_axes = [&](cudnnBackendAttributeName_t name, int DnnProblem::Axis::* number) {
    window.set(name, CUDNN_TYPE_INT64, std::array<Int, 2>{it.down.*number, it.across.*number});
  };
  window.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
  window.set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
             CUDNN_CROSS_CORRELATION);
  window.set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, Int{2});
  set_axes(CUDNN_ATTR_CONVOLUTION_DILATIONS, &DnnProblem::Axis::dilation);
  set_axes(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, &DnnProblem::Axis::stride);
  set_axes(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, &DnnProblem::Axis::padding);
  set_axes(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, &DnnProblem::Axis::padding);
  window.finish();
  return window;
}

/// What cuDNN calls an operation and its attributes.
struct OperationNames {
  cudnnBackendDescriptorType_t type;
  cudnnBackendAttributeName_t alpha, beta, window, x, w, y;
};

OperationNames names_of(Result result) {
  if (result == Result::y) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y};
  }
  if (result == Result::w) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY};
  }
  return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY};
}

/// Whether the engine repeats its bytes, and keeps the digits of `type`. Tensor cores would round
/// floats to TF32. One that is compiled at run time would depend on the host's NVRTC.
bool is_fit(const Descriptor& configuration, FactorType type) {
  const std::vector<Descriptor> engine =
      configuration.parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1);
  std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  notes.resize(engine.at(0).get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                std::span(notes)));
  std::vector<cudnnBackendBehaviorNote_t> behaviors(CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  behaviors.resize(engine.at(0).get(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                                    std::span(behaviors)));
  if (std::ranges::count(behaviors, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0) return false;
  return std::ranges::none_of(notes, [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC ||
           note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && type == FactorType::fp32);
  });
}

}  // namespace

/// One problem, and the way to solve it if there is one.
class CudnnConvolver::Plan {
 public:
  Plan(cudnnHandle_t handle, const DnnProblem& it)
      : x_(describe_tensor(kTensorIds[0], it.type, it.images, it.channels, it.down.extent,
                           it.across.extent)),
        w_(describe_tensor(kTensorIds[1], it.type, it.filters, it.channels, it.down.taps,
                           it.across.taps)),
        y_(describe_tensor(kTensorIds[2], it.type, it.images, it.filters, it.down.stops,
                           it.across.stops)),
        window_(describe_window(it)),
        operation_(names_of(it.result).type),
        graph_(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) {
    const OperationNames names = names_of(it.result);
    operation_.set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F);
    operation_.set(names.beta, CUDNN_TYPE_FLOAT, 0.0F);
    operation_.set(names.window, window_);
    operation_.set(names.x, x_);
    operation_.set(names.w, w_);
    operation_.set(names.y, y_);
    if (!operation_.try_finish()) return;
    graph_.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle);
    graph_.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation_);
    if (!graph_.try_finish()) return;
    for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      for (Descriptor& configuration : configurations(mode)) {
        if (is_fit(configuration, it.type) && adopt(handle, configuration)) return;
      }
    }
  }

  bool exists() const { return execution_.has_value(); }
  std::size_t workspace_bytes() const { return static_cast<std::size_t>(workspace_bytes_); }

  void run(cudnnHandle_t handle, const DnnTensors& tensors, void* workspace) const {
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, kTensorIds);
    pack.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
             std::array{tensors.x, tensors.w, tensors.y});
    pack.set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace);
    pack.finish();
    check_cuda(cudnnBackendExecute(handle, execution_.value().handle(), pack.handle()), "convolve");
  }

 private:
  /// The engine configurations that the heuristics offer, the best first.
  std::vector<Descriptor> configurations(cudnnBackendHeurMode_t mode) const {
    Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph_);
    heuristics.set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
    if (!heuristics.try_finish()) return {};
    const std::size_t count = heuristics.get(CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                             CUDNN_TYPE_BACKEND_DESCRIPTOR, std::span<void*>());
    return heuristics.parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                            count);
  }

  /// The heuristics also name engines that turn out not to apply.
  bool adopt(cudnnHandle_t handle, Descriptor& configuration) {
    Descriptor execution(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    execution.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle);
    execution.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
    if (!execution.try_finish()) return false;
    execution.get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
                  std::span(&workspace_bytes_, 1));
    if (workspace_bytes_ > kMostWorkspaceBytes) return false;
    configuration_ = std::move(configuration);
    execution_ = std::move(execution);
    return true;
  }

  // Each descriptor outlives those that were made from it.
  Descriptor x_;
  Descriptor w_;
  Descriptor y_;
  Descriptor window_;
  Descriptor operation_;
  Descriptor graph_;
  std::optional<Descriptor> configuration_;
  std::optional<Descriptor> execution_;
  Int workspace_bytes_ = 0;
};

CudnnConvolver::CudnnConvolver(cudaStream_t stream)
    : stream_(stream), handle_(make_owned<decltype(handle_)>("start", cudnnCreate)) {
  check_cuda(cudnnSetStream(handle_.get(), stream), "start");
}

CudnnConvolver::~CudnnConvolver() = default;

bool CudnnConvolver::convolve(const DnnProblem& problem, const DnnTensors& tensors) {
  auto found = plans_.find(problem);
  if (found == plans_.end()) {
    if (plans_.size() == kMostPlans) {
      check_cuda(cudaStreamSynchronize(stream_), "finish its work");
      plans_.clear();
    }
    found = plans_.emplace(problem, std::make_unique<Plan>(handle_.get(), problem)).first;
  }
  const Plan& plan = *found->second;
  if (plan.exists()) plan.run(handle_.get(), tensors, workspace_of(plan.workspace_bytes()));
  return plan.exists();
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
