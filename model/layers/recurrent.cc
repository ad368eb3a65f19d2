#include <algorithm>
#include <numeric>
#include <vector>

#include "compute/sequence_ops.h"
#include "model/layers/types.h"

namespace holdfast {
namespace {

std::int64_t gate_count(RecurrentCell cell) { return cell == RecurrentCell::lstm ? 4 : 3; }

/// Puts a batch's steps in the order of time: every sequence's first step, then every second step,
/// and so on. Longer sequences come first, so those that go on are always the first of those that
/// were there a step before, and nothing is padded. A `row` is a place in this order, and a `step`
/// one in the batch's own.
struct PackedSequences {
  void plan(std::span<const std::uint32_t> lengths) {
    longest_first.resize(lengths.size());
    std::iota(longest_first.begin(), longest_first.end(), 0U);
    std::ranges::sort(longest_first, [&](std::uint32_t a, std::uint32_t b) {
      return std::pair(lengths[b], a) < std::pair(lengths[a], b);
    });
    first_steps.assign(1, 0);
    std::partial_sum(lengths.begin(), lengths.end(), std::back_inserter(first_steps));

    starts.assign(1, 0);
    step_of_row.clear();
    earlier_rows.clear();
    row_of_step.resize(first_steps.back());
    last_rows.assign(lengths.size(), SequenceOps::kZeroRow);
    ending_examples.assign(first_steps.back(), SequenceOps::kZeroRow);
    for (std::uint32_t time = 0; time < lengths[longest_first.front()]; ++time) {
      for (const std::uint32_t example : longest_first) {
        if (lengths[example] <= time) break;
        const auto row = static_cast<std::uint32_t>(step_of_row.size());
        row_of_step[step_of_row.emplace_back(first_steps[example] + time)] = row;
        if (time > 0) earlier_rows.push_back(last_rows[example]);
        if (time + 1 == lengths[example]) ending_examples[row] = example;
        last_rows[example] = row;
      }
      starts.push_back(step_of_row.size());
    }
  }

  std::size_t rows() const { return starts.back(); }
  std::size_t times() const { return starts.size() - 1; }
  std::size_t rows_at(std::size_t time) const { return starts[time + 1] - starts[time]; }

  std::vector<std::uint32_t> longest_first;
  std::vector<std::uint32_t> first_steps;
  /// The first row of each time, and at last the number of rows.
  std::vector<std::size_t> starts;
  std::vector<std::uint32_t> step_of_row;
  std::vector<std::uint32_t> row_of_step;
  /// For each row after those of time 0, the one before it in its sequence.
  std::vector<std::uint32_t> earlier_rows;
  /// For each example its last row, and for each row the example that it ends; or kZeroRow.
  std::vector<std::uint32_t> last_rows;
  std::vector<std::uint32_t> ending_examples;
};

/// Device memory for up to `capacity` rows. It is allocated when it is first used, so prediction
/// pays for no gradient.
class RowArray {
 public:
  RowArray(Device& device, std::size_t capacity, std::size_t width)
      : device_(device), capacity_(capacity), width_(width) {}

  Matrix rows(std::size_t first, std::size_t count) {
    if (!array_) array_ = device_.allocate(capacity_ * width_);
    return {array_->values().subspan(first * width_, count * width_), width_};
  }
  Matrix first(std::size_t count) { return rows(0, count); }

 private:
  Device& device_;
  std::size_t capacity_;
  std::size_t width_;
  std::unique_ptr<DeviceArray> array_;
};

std::size_t row_capacity(const LayerContext& context) {
  const GraphNode& input = context.input(0);
  return input.sequence ? context.step_capacity
                        : context.capacity * static_cast<std::size_t>(input.shape.front());
}

/// Only the matmul with the recurrent kernel runs a step at a time. The one with the kernel, and
/// both kernels' gradients, are one matmul each for the whole batch.
class Recurrent final : public Layer {
 public:
  Recurrent(const LayerContext& context, const RecurrentSpec& spec, RecurrentCell cell)
      : cell_(cell),
        returns_sequences_(spec.return_sequences),
        sequence_(context.input(0).sequence),
        inputs_(context.input_width(0)),
        units_(spec.units),
        gate_width_(units_ * static_cast<std::size_t>(gate_count(cell))),
        kernel_(TensorPlace::of(context, 0)),
        recurrent_kernel_(TensorPlace::of(context, 1)),
        bias_(TensorPlace::of(context, 2)),
        x_(context.device, row_capacity(context), inputs_),
        gates_(context.device, row_capacity(context), gate_width_),
        memory_(context.device, row_capacity(context), units_),
        outputs_(context.device, row_capacity(context), units_),
        from_reader_(context.device, row_capacity(context), units_),
        gru_recurrence_gradient_(context.device, row_capacity(context), gate_width_),
        recurrence_(context.device, context.capacity, gate_width_),
        first_state_(context.device, context.capacity, units_),
        from_recurrence_(context.device, context.capacity, units_),
        state_gradient_(context.device, context.capacity, units_),
        y_(context) {
    if (sequence_) return;
    fixed_lengths_.assign(context.capacity,
                          static_cast<std::uint32_t>(context.input(0).shape.front()));
  }

  Values forward(const Pass& pass, std::span<const Values> inputs) override {
    Device& device = pass.device;
    packed_.plan(sequence_ ? pass.lengths_of(*sequence_)
                           : std::span<const std::uint32_t>(fixed_lengths_).first(pass.batch.size));
    const std::size_t rows = packed_.rows();
    device.sequences().take_rows({inputs[0], inputs_}, packed_.step_of_row, x_.first(rows));
    device.matmul(x_.first(rows), tensor(pass, kernel_), Transpose::neither, gates_.first(rows));
    for (std::size_t time = 0; time < packed_.times(); ++time) {
      const Matrix recurrence = recurrence_.first(packed_.rows_at(time));
      if (time == 0) {
        device.zero(recurrence.values());
      } else {
        device.matmul(before(time, outputs_), tensor(pass, recurrent_kernel_), Transpose::neither,
                      recurrence);
      }
      device.sequences().cell_forward(cell_step(pass, time), recurrence);
    }
    device.sequences().take_rows(outputs_.first(rows),
                                 returns_sequences_ ? packed_.row_of_step : packed_.last_rows,
                                 y_.rows(pass));
    return y_.values(pass);
  }

  void backward(const Pass& pass, std::span<const Values> /*inputs*/,
                std::span<float> output_gradient, std::span<float> gradient) override {
    Device& device = pass.device;
    device.sequences().take_rows({Values(output_gradient), units_},
                                 returns_sequences_ ? packed_.step_of_row : packed_.ending_examples,
                                 from_reader_.first(packed_.rows()));
    // A sequence's last step finds zeros in these arrays, since no later step has written to its
    // row.
    device.zero(from_recurrence_.first(pass.batch.size).values());
    device.zero(state_gradient_.first(pass.batch.size).values());
    device.zero(bias_.in(gradient));
    for (std::size_t time = packed_.times(); time-- > 0;) {
      const std::size_t rows = packed_.rows_at(time);
      device.sequences().cell_gradient(cell_step(pass, time),
                                       {.from_reader = at(time, from_reader_),
                                        .from_recurrence = from_recurrence_.first(rows),
                                        .state = state_gradient_.first(rows),
                                        .recurrent = at(time, recurrence_gradient()),
                                        .bias = bias_.in(gradient)});
      if (time == 0) break;
      device.matmul(at(time, recurrence_gradient()), tensor(pass, recurrent_kernel_),
                    Transpose::right, from_recurrence_.first(rows));
    }
    if (!gradient.empty()) write_kernel_gradients(device, gradient);
  }

  void input_gradient(const Pass& pass, std::size_t /*input*/, Values /*output_gradient*/,
                      std::span<float> result) override {
    const Matrix of_x = x_.first(packed_.rows());
    pass.device.matmul(gates_.first(packed_.rows()), tensor(pass, kernel_), Transpose::right, of_x);
    pass.device.sequences().take_rows(of_x, packed_.row_of_step, {result, inputs_});
  }

 private:
  ConstMatrix tensor(const Pass& pass, const TensorPlace& place) const {
    return {place.in(pass.weights), gate_width_};
  }
  Matrix at(std::size_t time, RowArray& array) const {
    return array.rows(packed_.starts[time], packed_.rows_at(time));
  }
  /// What the sequences that reach `time` had in the array a step earlier.
  Matrix before(std::size_t time, RowArray& array) {
    if (time == 0) return first_state_.first(packed_.rows_at(0));
    return array.rows(packed_.starts[time - 1], packed_.rows_at(time));
  }
  RowArray& recurrence_gradient() {
    return cell_ == RecurrentCell::lstm ? gates_ : gru_recurrence_gradient_;
  }

  CellStep cell_step(const Pass& pass, std::size_t time) {
    return {.cell = cell_,
            .gates = at(time, gates_),
            .bias = bias_.in(pass.weights),
            .state = before(time, cell_ == RecurrentCell::lstm ? memory_ : outputs_),
            .memory = at(time, memory_),
            .output = at(time, outputs_)};
  }

  void write_kernel_gradients(Device& device, std::span<float> gradient) {
    const std::size_t rows = packed_.rows();
    device.matmul(x_.first(rows), gates_.first(rows), Transpose::left,
                  {kernel_.in(gradient), gate_width_});
    const std::size_t later_rows = packed_.earlier_rows.size();
    const Matrix earlier_outputs = from_reader_.first(later_rows);  // It is no longer needed.
    device.sequences().take_rows(outputs_.first(rows), packed_.earlier_rows, earlier_outputs);
    device.matmul(earlier_outputs, recurrence_gradient().rows(rows - later_rows, later_rows),
                  Transpose::left, {recurrent_kernel_.in(gradient), gate_width_});
  }

  RecurrentCell cell_;
  bool returns_sequences_;
  std::optional<std::size_t> sequence_;
  std::vector<std::uint32_t> fixed_lengths_;
  std::size_t inputs_;
  std::size_t units_;
  std::size_t gate_width_;
  TensorPlace kernel_;
  TensorPlace recurrent_kernel_;
  TensorPlace bias_;
  PackedSequences packed_;

  // A row for each packed step. In the backward pass the first two become their own gradients.
  RowArray x_;
  RowArray gates_;
  RowArray memory_;
  RowArray outputs_;
  RowArray from_reader_;
  RowArray gru_recurrence_gradient_;
  // A row for each sequence, at one time.
  RowArray recurrence_;
  /// Stays zero.
  RowArray first_state_;
  RowArray from_recurrence_;
  RowArray state_gradient_;
  ExampleArray y_;
};

void plan_recurrent(const RecurrentSpec& spec, RecurrentCell cell, NodeBuilder& builder) {
  const GraphNode& input = builder.input_or_sequence();
  if (input.shape.size() != 2) {
    builder.refuse("reads {}, and needs the shape [steps, width]; {}", with_shape(input),
                   input.shape.size() == 1
                       ? "an lstm or gru before it needs return_sequences = true, and a reshape "
                         "layer makes steps of other values"
                       : "give each step one axis");
  }
  const std::int64_t width = gate_count(cell) * spec.units;
  builder.set_shape(spec.return_sequences ? Shape{input.shape.front(), spec.units}
                                          : Shape{spec.units});
  builder.add_kernel("kernel", {input.shape.back(), width}, Initializer::glorot_uniform);
  builder.add_kernel("recurrent_kernel", {spec.units, width}, Initializer::orthogonal);
  if (cell == RecurrentCell::lstm) {
    builder.add_bias("bias", {width}, Initializer::unit_forget);
  } else {
    builder.add_bias("bias", {2, width});
  }
}

}  // namespace

void plan(const LstmSpec& spec, NodeBuilder& builder) {
  plan_recurrent(spec, RecurrentCell::lstm, builder);
}

std::unique_ptr<Layer> make_layer(const LstmSpec& spec, const LayerContext& context) {
  return std::make_unique<Recurrent>(context, spec, RecurrentCell::lstm);
}

void plan(const GruSpec& spec, NodeBuilder& builder) {
  plan_recurrent(spec, RecurrentCell::gru, builder);
}

std::unique_ptr<Layer> make_layer(const GruSpec& spec, const LayerContext& context) {
  return std::make_unique<Recurrent>(context, spec, RecurrentCell::gru);
}

}  // namespace holdfast
