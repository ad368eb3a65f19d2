#pragma once

#include <cstdint>
#include <limits>
#include <span>

#include "compute/matrix.h"

namespace holdfast {

/// Keras's cells. An LSTM's gates are input, forget, candidate and output. A GRU's are update,
/// reset and candidate, and it resets after the recurrent matmul.
enum class RecurrentCell : std::uint8_t { lstm, gru };

/// One step in time, with a row for each sequence that is long enough to have it.
struct CellStep {
  RecurrentCell cell = RecurrentCell::lstm;
  /// On entry the input times the kernel, and on return the gates' values.
  Matrix gates;
  /// As long as a row of the gates. A GRU's is twice that: for the input, then for the output.
  std::span<const float> bias;
  /// The state before the step: an LSTM's `memory`, or a GRU's `output`.
  ConstMatrix state;
  /// Gets an LSTM's cell state, or what a GRU's reset gate has scaled.
  Matrix memory;
  Matrix output;
};

/// The gradients around a CellStep.
struct CellGradients {
  /// The gradient of the step's output is the sum of two parts: one from the layers that read this
  /// one, and one from the next step's recurrent matmul.
  ConstMatrix from_reader;
  ConstMatrix from_recurrence;
  /// On entry the gradient of the next step's `state`, and on return that of this step's.
  Matrix state;
  /// Gets the gradient of the recurrent matmul's result. For an LSTM it is the step's `gates`
  /// themselves.
  Matrix recurrent;
  /// The step adds the bias's gradient to this, unless it is empty.
  std::span<float> bias;
};

/// y = gamma · (x - mean) / sqrt(variance + epsilon) + beta, by the moments of each row.
struct LayerNormOp {
  ConstMatrix x;
  std::span<const float> gamma;
  std::span<const float> beta;
  double epsilon = 0;
};

/// The recurrent cells and layer normalisation of a Device, under its rules.
class SequenceOps {
 public:
  static constexpr std::uint32_t kZeroRow = std::numeric_limits<std::uint32_t>::max();

  virtual ~SequenceOps() = default;

  /// Row i of `to` becomes row `rows[i]` of `from`, or zeros for kZeroRow.
  virtual void take_rows(ConstMatrix from, std::span<const std::uint32_t> rows, Matrix to) = 0;

  /// `recurrent` is the last step's output times the recurrent kernel.
  virtual void cell_forward(const CellStep& step, ConstMatrix recurrent) = 0;
  /// Turns a finished step's `gates` into the gradient of the input times the kernel.
  virtual void cell_gradient(const CellStep& step, const CellGradients& gradients) = 0;

  virtual void normalize(const LayerNormOp& step, Matrix y) = 0;
  /// Turns the gradient of `y` into that of `x`, in place. `gamma_gradient` and `beta_gradient` may
  /// both be empty.
  virtual void normalize_gradient(const LayerNormOp& step, Matrix gradient,
                                  std::span<float> gamma_gradient,
                                  std::span<float> beta_gradient) = 0;
};

}  // namespace holdfast
