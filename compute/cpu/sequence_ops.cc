#include "compute/cpu/sequence_ops.h"

#include <algorithm>
#include <cmath>

#include "core/base/copy.h"
#include "core/base/error.h"
#include "core/math/denormals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/cpu/sequence_ops.cc"
#include <hwy/foreach_target.h>

#include "core/math/simd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace holdfast::HWY_NAMESPACE {
namespace {

/// Good to 2e-7 of 1 rather than of its own size, which is all that a gate needs.
HWY_INLINE Vector gate_tanh(Vector x) {
  const Vector small = exp_of_negative(hn::Mul(splat(-2), hn::Abs(x)));
  return hn::CopySign(hn::Div(hn::Sub(splat(1), small), hn::Add(splat(1), small)), x);
}

/// The gradient of the function's argument, given that of its result `y`.
HWY_INLINE Vector before_sigmoid(Vector gradient, Vector y) {
  return hn::Mul(gradient, hn::NegMulAdd(y, y, y));
}
HWY_INLINE Vector before_tanh(Vector gradient, Vector y) {
  return hn::Mul(gradient, hn::NegMulAdd(y, y, splat(1)));
}

/// A row that has a part of `units` floats for each gate.
template <class Float>
struct Gates {
  std::span<Float> row;
  std::size_t units;

  HWY_INLINE std::span<Float> operator[](std::size_t gate) const {
    return row.subspan(gate * units, units);
  }
};

template <class Place>
HWY_INLINE void add_to(Place at, Vector term, std::span<float> sum) {
  at.store(hn::Add(at.load(sum), term), sum);
}

namespace lstm {

constexpr std::size_t kInput = 0;
constexpr std::size_t kForget = 1;
constexpr std::size_t kCandidate = 2;
constexpr std::size_t kOutput = 3;

void cell_forward_row(const CellStep& step, std::span<const float> product, std::size_t row) {
  const std::size_t units = step.output.columns();
  const Gates<float> gates{step.gates.row(row), units};
  const Gates<const float> recurrent{product, units};
  const Gates<const float> bias{step.bias, units};
  for_each_vector(units, [&](auto at) HWY_ATTR {
    const auto sum = [&](std::size_t gate) HWY_ATTR {
      return hn::Add(hn::Add(at.load(gates[gate]), at.load(recurrent[gate])), at.load(bias[gate]));
    };
    const Vector input = sigmoid(sum(kInput));
    const Vector forget = sigmoid(sum(kForget));
    const Vector candidate = gate_tanh(sum(kCandidate));
    at.store(sigmoid(sum(kOutput)), gates[kOutput]);
    at.store(input, gates[kInput]);
    at.store(forget, gates[kForget]);
    at.store(candidate, gates[kCandidate]);
    at.store(hn::MulAdd(forget, at.load(step.state.row(row)), hn::Mul(input, candidate)),
             step.memory.row(row));
  });
  // In a loop of its own, so that the processor can work on several of these chains at once.
  for_each_vector(units, [&](auto at) HWY_ATTR {
    at.store(hn::Mul(at.load(gates[kOutput]), gate_tanh(at.load(step.memory.row(row)))),
             step.output.row(row));
  });
}

void gradient_row(const CellStep& step, const CellGradients& of, std::size_t row) {
  const std::size_t units = step.output.columns();
  const Gates<float> gates{step.gates.row(row), units};
  const Gates<float> of_bias{of.bias, units};
  for_each_vector(units, [&](auto at) HWY_ATTR {
    const auto hand_back = [&](std::size_t gate, Vector gradient) HWY_ATTR {
      at.store(gradient, gates[gate]);
      if (!of.bias.empty()) add_to(at, gradient, of_bias[gate]);
    };
    const Vector input = at.load(gates[kInput]);
    const Vector forget = at.load(gates[kForget]);
    const Vector candidate = at.load(gates[kCandidate]);
    const Vector output = at.load(gates[kOutput]);
    const Vector squashed = gate_tanh(at.load(step.memory.row(row)));
    const Vector of_result =
        hn::Add(at.load(of.from_reader.row(row)), at.load(of.from_recurrence.row(row)));
    const Vector of_memory =
        hn::Add(at.load(of.state.row(row)), before_tanh(hn::Mul(of_result, output), squashed));
    hand_back(kInput, before_sigmoid(hn::Mul(of_memory, candidate), input));
    hand_back(kForget, before_sigmoid(hn::Mul(of_memory, at.load(step.state.row(row))), forget));
    hand_back(kCandidate, before_tanh(hn::Mul(of_memory, input), candidate));
    hand_back(kOutput, before_sigmoid(hn::Mul(of_result, squashed), output));
    at.store(hn::Mul(of_memory, forget), of.state.row(row));
  });
}

}  // namespace lstm

namespace gru {

constexpr std::size_t kUpdate = 0;
constexpr std::size_t kReset = 1;
constexpr std::size_t kCandidate = 2;
constexpr std::size_t kGates = 3;

void cell_forward_row(const CellStep& step, std::span<const float> product, std::size_t row) {
  const std::size_t units = step.output.columns();
  const Gates<float> gates{step.gates.row(row), units};
  const Gates<const float> recurrent{product, units};
  const Gates<const float> bias{step.bias, units};
  const auto from_input = [&](auto at, std::size_t gate) HWY_ATTR {
    return hn::Add(at.load(gates[gate]), at.load(bias[gate]));
  };
  const auto from_state = [&](auto at, std::size_t gate) HWY_ATTR {
    return hn::Add(at.load(recurrent[gate]), at.load(bias[kGates + gate]));
  };
  for_each_vector(units, [&](auto at) HWY_ATTR {
    for (const std::size_t gate : {kUpdate, kReset}) {
      at.store(sigmoid(hn::Add(from_input(at, gate), from_state(at, gate))), gates[gate]);
    }
  });
  for_each_vector(units, [&](auto at) HWY_ATTR {
    const Vector recalled = from_state(at, kCandidate);
    const Vector candidate =
        gate_tanh(hn::MulAdd(at.load(gates[kReset]), recalled, from_input(at, kCandidate)));
    const Vector change = hn::Sub(at.load(step.state.row(row)), candidate);
    at.store(recalled, step.memory.row(row));
    at.store(candidate, gates[kCandidate]);
    at.store(hn::MulAdd(at.load(gates[kUpdate]), change, candidate), step.output.row(row));
  });
}

void gradient_row(const CellStep& step, const CellGradients& of, std::size_t row) {
  const std::size_t units = step.output.columns();
  const Gates<float> gates{step.gates.row(row), units};
  const Gates<float> of_recurrent{of.recurrent.row(row), units};
  const Gates<float> of_bias{of.bias, units};
  for_each_vector(units, [&](auto at) HWY_ATTR {
    const auto hand_back = [&](std::size_t gate, Vector to_input, Vector to_state) HWY_ATTR {
      at.store(to_input, gates[gate]);
      at.store(to_state, of_recurrent[gate]);
      if (of.bias.empty()) return;
      add_to(at, to_input, of_bias[gate]);
      add_to(at, to_state, of_bias[kGates + gate]);
    };
    const Vector update = at.load(gates[kUpdate]);
    const Vector reset = at.load(gates[kReset]);
    const Vector candidate = at.load(gates[kCandidate]);
    const Vector of_result =
        hn::Add(hn::Add(at.load(of.from_reader.row(row)), at.load(of.from_recurrence.row(row))),
                at.load(of.state.row(row)));
    const Vector change = hn::Sub(at.load(step.state.row(row)), candidate);
    const Vector of_update = before_sigmoid(hn::Mul(of_result, change), update);
    const Vector of_candidate = before_tanh(hn::NegMulAdd(of_result, update, of_result), candidate);
    const Vector of_reset =
        before_sigmoid(hn::Mul(of_candidate, at.load(step.memory.row(row))), reset);
    hand_back(kUpdate, of_update, of_update);
    hand_back(kReset, of_reset, of_reset);
    hand_back(kCandidate, of_candidate, hn::Mul(of_candidate, reset));
    at.store(hn::Mul(of_result, update), of.state.row(row));
  });
}

}  // namespace gru

void cell_forward_loop(const CellStep& step, ConstMatrix recurrent) {
  const auto cell_forward =
      step.cell == RecurrentCell::lstm ? lstm::cell_forward_row : gru::cell_forward_row;
  const std::size_t rows = step.output.rows();
  for (std::size_t row = 0; row < rows; ++row) cell_forward(step, recurrent.row(row), row);
}

void cell_gradient_loop(const CellStep& step, const CellGradients& gradients) {
  const auto cell_backward =
      step.cell == RecurrentCell::lstm ? lstm::gradient_row : gru::gradient_row;
  const std::size_t rows = step.output.rows();
  for (std::size_t row = 0; row < rows; ++row) cell_backward(step, gradients, row);
}

/// The mean of `term(place)` over a run of `count` floats.
template <class Term>
HWY_INLINE Vector mean_of(std::size_t count, const Term& term) {
  Vector sum = zeros();
  for_each_vector(count,
                  [&](auto at) HWY_ATTR { sum = hn::Add(sum, at.without_padding(term(at))); });
  return splat(sum_of(sum) / static_cast<float>(count));
}

/// Calls `body(scale, standard)`, where `standard(place)` is x less its mean, times that scale.
template <class Body>
HWY_INLINE void standardize(std::span<const float> x, double epsilon, const Body& body) {
  const Vector mean = mean_of(x.size(), [&](auto at) HWY_ATTR { return at.load(x); });
  const auto centred = [&](auto at) HWY_ATTR { return hn::Sub(at.load(x), mean); };
  const Vector variance =
      mean_of(x.size(), [&](auto at) HWY_ATTR { return hn::Mul(centred(at), centred(at)); });
  const Vector scale = splat(1 / std::sqrt(hn::GetLane(variance) + static_cast<float>(epsilon)));
  body(scale, [&](auto at) HWY_ATTR { return hn::Mul(centred(at), scale); });
}

void normalize_loop(const LayerNormOp& step, Matrix y) {
  const std::size_t rows = y.rows();
  for (std::size_t row = 0; row < rows; ++row) {
    standardize(step.x.row(row), step.epsilon, [&](Vector, const auto& standard) HWY_ATTR {
      for_each_vector(y.columns(), [&](auto at) HWY_ATTR {
        at.store(hn::MulAdd(standard(at), at.load(step.gamma), at.load(step.beta)), y.row(row));
      });
    });
  }
}

void normalize_gradient_loop(const LayerNormOp& step, Matrix gradient, std::span<float> of_gamma,
                             std::span<float> of_beta) {
  const std::size_t rows = gradient.rows();
  for (std::size_t row = 0; row < rows; ++row) {
    const std::span<float> of_y = gradient.row(row);
    const auto of_standard = [&](auto at)
                                 HWY_ATTR { return hn::Mul(at.load(of_y), at.load(step.gamma)); };
    standardize(step.x.row(row), step.epsilon, [&](Vector scale, const auto& standard) HWY_ATTR {
      // Neither a shift nor a stretch of the row changes y, so the gradient loses those parts.
      const Vector shift = mean_of(of_y.size(), of_standard);
      const Vector stretch = mean_of(
          of_y.size(), [&](auto at) HWY_ATTR { return hn::Mul(of_standard(at), standard(at)); });
      for_each_vector(of_y.size(), [&](auto at) HWY_ATTR {
        if (!of_gamma.empty()) {
          add_to(at, hn::Mul(at.load(of_y), standard(at)), of_gamma);
          add_to(at, at.load(of_y), of_beta);
        }
        const Vector rest = hn::NegMulAdd(standard(at), stretch, hn::Sub(of_standard(at), shift));
        at.store(hn::Mul(rest, scale), of_y);
      });
    });
  }
}

}  // namespace
}  // namespace holdfast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace holdfast {

HWY_EXPORT(cell_forward_loop);
HWY_EXPORT(cell_gradient_loop);
HWY_EXPORT(normalize_loop);
HWY_EXPORT(normalize_gradient_loop);

namespace {

void expect_fit(const CellStep& step) {
  const bool is_lstm = step.cell == RecurrentCell::lstm;
  expect(same_shape(step.state, step.output) && same_shape(step.memory, step.output) &&
             step.gates.rows() == step.output.rows() &&
             step.gates.columns() == (is_lstm ? 4 : 3) * step.output.columns() &&
             step.bias.size() == (is_lstm ? 1 : 2) * step.gates.columns(),
         "the parts of a cell fit each other");
}

void expect_fit(const LayerNormOp& step, ConstMatrix y) {
  expect(
      same_shape(step.x, y) && step.gamma.size() == y.columns() && step.beta.size() == y.columns(),
      "normalising keeps its shape, and has a gamma and a beta for each column");
}

class CpuSequenceOps final : public SequenceOps {
 public:
  void take_rows(ConstMatrix from, std::span<const std::uint32_t> rows, Matrix to) override {
    expect(rows.size() == to.rows() && from.columns() == to.columns(), "the taken rows fit");
    const std::size_t count = from.rows();
    for (std::size_t row = 0; row < rows.size(); ++row) {
      if (rows[row] == kZeroRow) {
        std::ranges::fill(to.row(row), 0.0F);
      } else {
        expect(rows[row] < count, "a taken row exists");
        copy_floats(from.row(rows[row]), to.row(row));
      }
    }
  }

  void cell_forward(const CellStep& step, ConstMatrix recurrent) override {
    expect_fit(step);
    expect(same_shape(recurrent, step.gates), "the recurrent matmul fits the gates");
    const FlushDenormals flush;
    HWY_DYNAMIC_DISPATCH(cell_forward_loop)(step, recurrent);
  }

  void cell_gradient(const CellStep& step, const CellGradients& gradients) override {
    expect_fit(step);
    expect(same_shape(gradients.from_reader, step.output) &&
               same_shape(gradients.from_recurrence, step.output) &&
               same_shape(gradients.state, step.output) &&
               same_shape(gradients.recurrent, step.gates) &&
               (gradients.bias.empty() || gradients.bias.size() == step.bias.size()),
           "a gradient has the shape of its subject");
    const FlushDenormals flush;
    HWY_DYNAMIC_DISPATCH(cell_gradient_loop)(step, gradients);
  }

  void normalize(const LayerNormOp& step, Matrix y) override {
    expect_fit(step, y);
    const FlushDenormals flush;
    HWY_DYNAMIC_DISPATCH(normalize_loop)(step, y);
  }

  void normalize_gradient(const LayerNormOp& step, Matrix gradient, std::span<float> gamma_gradient,
                          std::span<float> beta_gradient) override {
    expect_fit(step, gradient);
    expect(gamma_gradient.size() == beta_gradient.size() &&
               (gamma_gradient.empty() || gamma_gradient.size() == step.gamma.size()),
           "a gradient has the shape of its subject");
    std::ranges::fill(gamma_gradient, 0.0F);
    std::ranges::fill(beta_gradient, 0.0F);
    const FlushDenormals flush;
    HWY_DYNAMIC_DISPATCH(normalize_gradient_loop)(step, gradient, gamma_gradient, beta_gradient);
  }
};

}  // namespace

std::unique_ptr<SequenceOps> make_cpu_sequence_ops() { return std::make_unique<CpuSequenceOps>(); }

}  // namespace holdfast
#endif
