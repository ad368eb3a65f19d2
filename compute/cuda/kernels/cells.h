#pragma once

#include "compute/cuda/kernels/common.h"
#include "compute/sequence_ops.h"

// Each index is one unit of one sequence.

namespace holdfast {

/// A CellStep on the GPU.
struct CellValues {
  static constexpr GpuIndex kLstmInput = 0;
  static constexpr GpuIndex kLstmForget = 1;
  static constexpr GpuIndex kLstmOutput = 3;
  static constexpr GpuIndex kGruUpdate = 0;
  static constexpr GpuIndex kGruReset = 1;
  static constexpr GpuIndex kCandidate = 2;

  RecurrentCell cell;
  GpuIndex units;
  float* gates;
  const float* bias;
  const float* state;
  float* memory;
  float* output;

  HOLDFAST_ANYWHERE GpuIndex gate_count() const { return cell == RecurrentCell::lstm ? 4 : 3; }
  /// Where unit `i` has that gate, in a matrix like the gates.
  HOLDFAST_ANYWHERE GpuIndex place(GpuIndex i, GpuIndex gate) const {
    return (((i / units * gate_count()) + gate) * units) + (i % units);
  }
  HOLDFAST_ANYWHERE float& gate(GpuIndex i, GpuIndex number) const {
    return gates[place(i, number)];
  }
  HOLDFAST_ANYWHERE float bias_of(GpuIndex i, GpuIndex gate) const {
    return bias[(gate * units) + (i % units)];
  }
};

struct CellKernel {
  CellValues step;
  const float* recurrent;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    step.cell == RecurrentCell::lstm ? cell_forward_lstm(i) : cell_forward_gru(i);
  }

  HOLDFAST_ANYWHERE void cell_forward_lstm(GpuIndex i) const {
    const auto open = [&](GpuIndex gate) {
      const float sum = step.gate(i, gate) + recurrent[step.place(i, gate)] + step.bias_of(i, gate);
      return step.gate(i, gate) =
                 gate == CellValues::kCandidate ? tanhf(sum) : scalar::sigmoid(sum);
    };
    const float news = open(CellValues::kLstmInput) * open(CellValues::kCandidate);
    step.memory[i] = fmaf(open(CellValues::kLstmForget), step.state[i], news);
    step.output[i] = open(CellValues::kLstmOutput) * tanhf(step.memory[i]);
  }

  HOLDFAST_ANYWHERE void cell_forward_gru(GpuIndex i) const {
    const auto from_input = [&](GpuIndex gate) {
      return step.gate(i, gate) + step.bias_of(i, gate);
    };
    const auto from_state = [&](GpuIndex gate) {
      return recurrent[step.place(i, gate)] + step.bias_of(i, step.gate_count() + gate);
    };
    const auto open = [&](GpuIndex gate) {
      return step.gate(i, gate) = scalar::sigmoid(from_input(gate) + from_state(gate));
    };
    const float recalled = from_state(CellValues::kCandidate);
    const float candidate =
        tanhf(fmaf(open(CellValues::kGruReset), recalled, from_input(CellValues::kCandidate)));
    step.gate(i, CellValues::kCandidate) = candidate;
    step.memory[i] = recalled;
    step.output[i] = fmaf(open(CellValues::kGruUpdate), step.state[i] - candidate, candidate);
  }
};

/// The backward pass of one step. Its fields are those of CellGradients, without the bias.
struct CellGradientKernel {
  CellValues step;
  const float* from_reader;
  const float* from_recurrence;
  float* of_state;
  float* of_recurrent;

  HOLDFAST_ANYWHERE void operator()(GpuIndex i) const {
    const float of_result = from_reader[i] + from_recurrence[i];
    step.cell == RecurrentCell::lstm ? cell_backward_lstm(i, of_result)
                                     : cell_backward_gru(i, of_result + of_state[i]);
  }

  /// The gradient of the function's argument, given that of its result `y`.
  HOLDFAST_ANYWHERE static float before_sigmoid(float gradient, float y) {
    return gradient * fmaf(-y, y, y);
  }
  HOLDFAST_ANYWHERE static float before_tanh(float gradient, float y) {
    return gradient * fmaf(-y, y, 1);
  }

  HOLDFAST_ANYWHERE void cell_backward_lstm(GpuIndex i, float of_result) const {
    const float input = step.gate(i, CellValues::kLstmInput);
    const float forget = step.gate(i, CellValues::kLstmForget);
    const float candidate = step.gate(i, CellValues::kCandidate);
    const float output = step.gate(i, CellValues::kLstmOutput);
    const float squashed = tanhf(step.memory[i]);
    const float of_memory = of_state[i] + before_tanh(of_result * output, squashed);
    step.gate(i, CellValues::kLstmInput) = before_sigmoid(of_memory * candidate, input);
    step.gate(i, CellValues::kLstmForget) = before_sigmoid(of_memory * step.state[i], forget);
    step.gate(i, CellValues::kCandidate) = before_tanh(of_memory * input, candidate);
    step.gate(i, CellValues::kLstmOutput) = before_sigmoid(of_result * squashed, output);
    of_state[i] = of_memory * forget;
  }

  HOLDFAST_ANYWHERE void cell_backward_gru(GpuIndex i, float of_result) const {
    const auto hand_back = [&](GpuIndex gate, float to_input, float to_state) {
      step.gate(i, gate) = to_input;
      of_recurrent[step.place(i, gate)] = to_state;
    };
    const float update = step.gate(i, CellValues::kGruUpdate);
    const float reset = step.gate(i, CellValues::kGruReset);
    const float candidate = step.gate(i, CellValues::kCandidate);
    const float of_update = before_sigmoid(of_result * (step.state[i] - candidate), update);
    const float of_candidate = before_tanh(fmaf(-of_result, update, of_result), candidate);
    const float of_reset = before_sigmoid(of_candidate * step.memory[i], reset);
    hand_back(CellValues::kGruUpdate, of_update, of_update);
    hand_back(CellValues::kGruReset, of_reset, of_reset);
    hand_back(CellValues::kCandidate, of_candidate, of_candidate * reset);
    of_state[i] = of_result * update;
  }
};

}  // namespace holdfast
