#pragma once

#include <cstdint>
#include <string_view>

#include "launch/launch.h"
#include "ops/work.h"

namespace foothill {

// How much work an operator is. Unless it is refined, that is one kernel which moves every operand once.
struct Formula {
  std::string_view family;  // for reports
  Kind kind = Kind::vector;
  double ops_per_element = 0;  // of the largest tensor
  void (*refine)(const Launch&, Work&) = nullptr;
  PaceOf pace = &Constants::stream;
  // Whether a core takes whole rows of the largest tensor, and which of them cost it time of their own.
  enum class Rows : std::uint8_t { none, each, unaligned } rows_cost = Rows::none;

  bool uses_cube() const { return is_cube(kind); }
  Work apply(const Launch& launch) const;
  // To sizes alone, and so unrefined.
  Work apply(std::string_view op, double elements, double bytes, DType dtype, double rows) const;
};

namespace formulas {

extern const Formula kElementwise;
extern const Formula kMovement;
extern const Formula kClone;
extern const Formula kShuffle;  // within rows, and so taken to be like a transpose
extern const Formula kCopy;
extern const Formula kScalarDownload;
extern const Formula kMatmul;
extern const Formula kFusedMatmul;
extern const Formula kGroupedMatmul;
extern const Formula kConvolution;
extern const Formula kConvolutionBackward;
extern const Formula kAttention;
extern const Formula kAttentionBackward;
extern const Formula kLaserAttention;
extern const Formula kBlockSparseAttention;
extern const Formula kDeltaRule;
extern const Formula kSeveralSteps;  // one kernel with products or attention inside, which are measured
extern const Formula kTransformerLayer;
extern const Formula kRmsNorm;
extern const Formula kQuantisedNorm;
extern const Formula kGatedRmsNorm;
extern const Formula kLayerNorm;
extern const Formula kModulatedNorm;
extern const Formula kNormBackward;
extern const Formula kGroupNorm;
extern const Formula kBatchNorm;
extern const Formula kBatchNormBackward;
extern const Formula kSoftmax;
extern const Formula kGating;
extern const Formula kActivation;
extern const Formula kPolynomial;
extern const Formula kLongActivation;
extern const Formula kGatedActivation;  // its largest tensor has two elements for each result
extern const Formula kQuantisedActivation;
extern const Formula kTranscendental;
extern const Formula kTrigonometric;
extern const Formula kRotary;
extern const Formula kQuantise;
extern const Formula kDynamicQuantise;
extern const Formula kRouting;
extern const Formula kRandom;
extern const Formula kPooling;
extern const Formula kNearest;
extern const Formula kInterpolation;
extern const Formula kLookup;  // of rows, by one tensor of indices
extern const Formula kIndex;   // by any number of them
extern const Formula kGather;  // by an index for each element
extern const Formula kPutRows;
extern const Formula kAddRows;
extern const Formula kCacheWrite;
extern const Formula kIrregular;  // taken to be like a gather
extern const Formula kScatter;
extern const Formula kPickedLoss;
extern const Formula kArgmax;
extern const Formula kSort;
extern const Formula kScan;
extern const Formula kRunningSum;
extern const Formula kFourier;
extern const Formula kReduction;
extern const Formula kSquaresReduction;
extern const Formula kFactorisation;
extern const Formula kOptimizer;
extern const Formula kForeach;
extern const Formula kTileKernel;
extern const Formula kTritonKernel;
extern const Formula kSleep;
extern const Formula kAllReduce;
extern const Formula kAllGather;
extern const Formula kReduceScatter;
extern const Formula kAllToAll;
extern const Formula kBroadcast;
extern const Formula kSend;
extern const Formula kFromInside;  // by the products and the attention that ran inside it

}  // namespace formulas
}  // namespace foothill
