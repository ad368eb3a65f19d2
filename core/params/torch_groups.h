#pragma once

#include <cstdint>

namespace holdfast {

/// The options of a `torch.optim` parameter group that choose its update rule and its state. They
/// are fixed for a job, and have PyTorch's names.
struct TorchGroup {
  /// Stored as numbers, so new ones go at the end. AdamW is Adam with decoupled weight decay.
  enum class Type : std::uint8_t { sgd, adam, adagrad, rmsprop };

  Type type = Type::sgd;
  bool maximize = false;
  /// SGD or RMSprop keeps a momentum buffer.
  bool has_momentum = false;
  bool nesterov = false;
  bool amsgrad = false;
  bool centered = false;
  bool decoupled_weight_decay = false;
  double initial_accumulator_value = 0;

  bool operator==(const TorchGroup&) const = default;
};

/// The options of a parameter group that a scheduler may change, as they are for one update.
struct GroupValues {
  double lr = 0;
  double weight_decay = 0;
  /// Also Adam's first beta.
  double momentum = 0;
  double dampening = 0;
  /// Adam's second beta, or RMSprop's alpha.
  double square_decay = 0;
  double eps = 0;
  double lr_decay = 0;
};

}  // namespace holdfast
