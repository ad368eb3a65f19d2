#include "compute/cuda/gpu_sequence_ops.h"

#include <algorithm>

#include "compute/cuda/workbench.h"
#include "core/base/error.h"

namespace holdfast {
namespace {

class GpuSequenceOps final : public SequenceOps {
 public:
  explicit GpuSequenceOps(Workbench& bench) : bench_(bench) {}

  void take_rows(ConstMatrix from, std::span<const std::uint32_t> rows, Matrix to) override {
    const auto exists = [count = from.rows()](auto row) { return row < count || row == kZeroRow; };
    expect(rows.size() == to.rows() && from.columns() == to.columns() &&
               std::ranges::all_of(rows, exists),
           "the taken rows exist and fit");
    Workbench::Scratch scratch(bench_);
    bench_.launch(to.values().size(), TakeRowsKernel{bench_.at(from), scratch.upload(rows),
                                                     gpu_index(to.columns()), bench_.at(to)});
  }

  void advance(const CellStep& step, ConstMatrix recurrent) override {
    expect(same_shape(recurrent, step.gates), "the recurrent product fits the gates");
    bench_.launch(step.output.values().size(),
                  AdvanceKernel{values_of(step), bench_.at(recurrent)});
  }

  void advance_gradient(const CellStep& step, const CellGradients& of) override {
    expect(same_shape(of.from_reader, step.output) && same_shape(of.from_product, step.output) &&
               same_shape(of.state, step.output) && same_shape(of.recurrent, step.gates) &&
               (of.bias.empty() || of.bias.size() == step.bias.size()),
           "a gradient has the shape of its subject");
    bench_.launch(
        step.output.values().size(),
        RetreatKernel{values_of(step), bench_.at(of.from_reader), bench_.at(of.from_product),
                      bench_.at(of.state), bench_.at(of.recurrent)});
    if (of.bias.empty()) return;
    bench_.sum_columns(step.gates, {.floats = bench_.at(of.bias), .adds = true});
    if (step.cell == RecurrentCell::lstm) return;
    bench_.sum_columns(of.recurrent,
                       {.floats = bench_.at(of.bias) + step.gates.columns(), .adds = true});
  }

  void normalize(const RowNormalizing& step, Matrix y) override {
    bench_.launch(y.rows(), normalizing(step, y));
  }

  void normalize_gradient(const RowNormalizing& step, Matrix gradient,
                          std::span<float> gamma_gradient,
                          std::span<float> beta_gradient) override {
    expect(gamma_gradient.size() == beta_gradient.size() &&
               (gamma_gradient.empty() || gamma_gradient.size() == step.gamma.size()),
           "a gradient has the shape of its subject");
    const NormalizeKernel forth = normalizing(step, gradient);
    if (!gamma_gradient.empty()) {
      Workbench::Scratch scratch(bench_);
      auto* standard = scratch.take<float>(gradient.values().size());
      bench_.launch(gradient.rows(), NormalizeKernel{forth.x, forth.columns, forth.epsilon, nullptr,
                                                     nullptr, standard});
      bench_.sum_columns(
          {.values = forth.y, .factors = standard}, gradient.rows(), gradient.columns(),
          {.values = {bench_.at(beta_gradient)}, .products = {bench_.at(gamma_gradient)}});
    }
    bench_.launch(gradient.rows(), NormalizeGradientKernel{forth.x, forth.columns, forth.epsilon,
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
            .gates = bench_.at(step.gates),
            .bias = bench_.at(step.bias),
            .state = bench_.at(step.state),
            .memory = bench_.at(step.memory),
            .output = bench_.at(step.output)};
  }

  NormalizeKernel normalizing(const RowNormalizing& step, Matrix y) const {
    expect(same_shape(step.x, y) && step.gamma.size() == y.columns() &&
               step.beta.size() == y.columns(),
           "normalising keeps its shape, and has a gamma and a beta for each column");
    return {.x = bench_.at(step.x),
            .columns = gpu_index(y.columns()),
            .epsilon = static_cast<float>(step.epsilon),
            .gamma = bench_.at(step.gamma),
            .beta = bench_.at(step.beta),
            .y = bench_.at(y)};
  }

  Workbench& bench_;
};

}  // namespace

std::unique_ptr<SequenceOps> make_gpu_sequence_ops(Workbench& bench) {
  return std::make_unique<GpuSequenceOps>(bench);
}

}  // namespace holdfast
