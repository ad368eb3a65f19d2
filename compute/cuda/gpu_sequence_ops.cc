#include "compute/cuda/gpu_ops.h"

#include <algorithm>

#include "compute/cuda/gpu_context.h"
#include "core/base/error.h"

namespace holdfast {
namespace {

class GpuSequenceOps final : public SequenceOps {
 public:
  explicit GpuSequenceOps(GpuContext& context) : context_(context) {}

  void take_rows(ConstMatrix from, std::span<const std::uint32_t> rows, Matrix to) override {
    const auto exists = [count = from.rows()](auto row) { return row < count || row == kZeroRow; };
    expect(rows.size() == to.rows() && from.columns() == to.columns() &&
               std::ranges::all_of(rows, exists),
           "the taken rows exist and fit");
    GpuContext::Scratch scratch(context_);
    context_.launch(to.values().size(), TakeRowsKernel{context_.at(from), scratch.upload(rows),
                                                       gpu_index(to.columns()), context_.at(to)});
  }

  void cell_forward(const CellStep& step, ConstMatrix recurrent) override {
    expect(same_shape(recurrent, step.gates), "the recurrent matmul fits the gates");
    context_.launch(step.output.values().size(),
                    CellKernel{values_of(step), context_.at(recurrent)});
  }

  void cell_gradient(const CellStep& step, const CellGradients& of) override {
    expect(same_shape(of.from_reader, step.output) && same_shape(of.from_recurrence, step.output) &&
               same_shape(of.state, step.output) && same_shape(of.recurrent, step.gates) &&
               (of.bias.empty() || of.bias.size() == step.bias.size()),
           "a gradient has the shape of its subject");
    context_.launch(step.output.values().size(),
                    CellGradientKernel{values_of(step), context_.at(of.from_reader),
                                       context_.at(of.from_recurrence), context_.at(of.state),
                                       context_.at(of.recurrent)});
    if (of.bias.empty()) return;
    context_.sum_columns(step.gates, {.floats = context_.at(of.bias), .adds = true});
    if (step.cell == RecurrentCell::lstm) return;
    context_.sum_columns(of.recurrent,
                         {.floats = context_.at(of.bias) + step.gates.columns(), .adds = true});
  }

  void normalize(const LayerNormOp& step, Matrix y) override {
    context_.launch(y.rows(), normalizing(step, y));
  }

  void normalize_gradient(const LayerNormOp& step, Matrix gradient, std::span<float> gamma_gradient,
                          std::span<float> beta_gradient) override {
    expect(gamma_gradient.size() == beta_gradient.size() &&
               (gamma_gradient.empty() || gamma_gradient.size() == step.gamma.size()),
           "a gradient has the shape of its subject");
    const NormalizeKernel forth = normalizing(step, gradient);
    if (!gamma_gradient.empty()) {
      GpuContext::Scratch scratch(context_);
      auto* standard = scratch.take<float>(gradient.values().size());
      context_.launch(gradient.rows(), NormalizeKernel{forth.x, forth.columns, forth.epsilon,
                                                       nullptr, nullptr, standard});
      context_.sum_columns(
          {.values = forth.y, .factors = standard}, gradient.rows(), gradient.columns(),
          {.values = {context_.at(beta_gradient)}, .products = {context_.at(gamma_gradient)}});
    }
    context_.launch(gradient.rows(), NormalizeGradientKernel{forth.x, forth.columns, forth.epsilon,
                                                             forth.gamma, forth.y});
  }

 private:
  CellValues values_of(const CellStep& step) const {
    const bool is_lstm = step.cell == RecurrentCell::lstm;
    expect(same_shape(step.state, step.output) && same_shape(step.memory, step.output) &&
               step.gates.rows() == step.output.rows() &&
               step.gates.columns() == (is_lstm ? 4 : 3) * step.output.columns() &&
               step.bias.size() == (is_lstm ? 1 : 2) * step.gates.columns(),
           "the parts of a cell fit each other");
    return {.cell = step.cell,
            .units = gpu_index(step.output.columns()),
            .gates = context_.at(step.gates),
            .bias = context_.at(step.bias),
            .state = context_.at(step.state),
            .memory = context_.at(step.memory),
            .output = context_.at(step.output)};
  }

  NormalizeKernel normalizing(const LayerNormOp& step, Matrix y) const {
    expect(same_shape(step.x, y) && step.gamma.size() == y.columns() &&
               step.beta.size() == y.columns(),
           "normalising keeps its shape, and has a gamma and a beta for each column");
    return {.x = context_.at(step.x),
            .columns = gpu_index(y.columns()),
            .epsilon = static_cast<float>(step.epsilon),
            .gamma = context_.at(step.gamma),
            .beta = context_.at(step.beta),
            .y = context_.at(y)};
  }

  GpuContext& context_;
};

}  // namespace

std::unique_ptr<SequenceOps> make_gpu_sequence_ops(GpuContext& context) {
  return std::make_unique<GpuSequenceOps>(context);
}

}  // namespace holdfast
