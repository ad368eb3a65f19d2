#pragma once

namespace holdfast {

/// Recurrent cells and layer normalisation: a part of Device, under the same rules.
class SequenceOps {
 public:
  virtual ~SequenceOps() = default;
};

}  // namespace holdfast
