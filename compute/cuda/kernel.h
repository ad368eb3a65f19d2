#pragma once

#include <variant>

#include "compute/cuda/kernels/activations.h"
#include "compute/cuda/kernels/cells.h"
#include "compute/cuda/kernels/convolutions.h"
#include "compute/cuda/kernels/distort.h"
#include "compute/cuda/kernels/losses.h"
#include "compute/cuda/kernels/norms.h"
#include "compute/cuda/kernels/pooling.h"
#include "compute/cuda/kernels/sums.h"
#include "compute/cuda/kernels/tables.h"
#include "compute/cuda/kernels/tiles.h"
#include "compute/cuda/kernels/update.h"
#include "compute/cuda/kernels/vectors.h"

namespace holdfast {

/// Any of the project's kernels. kernels/common.h says what one is.
struct GpuKernel {
  std::variant<ActivateKernel, SlopeKernel, DropoutKernel, CellKernel, CellGradientKernel,
               ConvolveKernel, InputGradientKernel, FilterGradientKernel, ReframeKernel,
               DistortKernel, SoftmaxKernel, SoftmaxGradientKernel, ElementLossKernel,
               SoftmaxLossKernel, RankAnchorsKernel, AnchorThresholdKernel, AnchorLossKernel,
               StandardizeKernel, StandardizeGradientKernel, NormalizeKernel,
               NormalizeGradientKernel, PoolKernel, FindMaximaKernel, GrandTotalKernel,
               PoolGradientKernel, PartialSumsKernel, TotalsKernel, RowSumsKernel, VectorSumsKernel,
               PairDotsKernel, PairDotsGradientKernel, PairSumKernel, PairSumGradientKernel,
               UpdateKernel, AddKernel, AddRoundedKernel, MultiplyAddKernel, DifferenceKernel,
               ScaleAndClampKernel, SumsOfSquaresKernel, ScaleRowsKernel, CopyColumnsKernel,
               TakeRowsKernel, ConvertKernel, TransposeKernel, ToPointsKernel, FromPointsKernel>
      function;
  /// The number of indices to run it for: at least 1.
  GpuIndex count;
};

}  // namespace holdfast
