// What all formulas share, and those of vector kernels that stream through their tensors.
#include "ops/formulas.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "ops/operands.h"

namespace foothill {
namespace formulas {
namespace {

bool fits(const Shape& part, const Shape& whole) {
  for (int dim = -1; dim >= -part.rank(); --dim) {
    if (part[dim] != 1 && part[dim] != whole[dim]) return false;
  }
  return true;
}

// The elements of `whole` that follow each other before `part`, which is broadcast to it, repeats or moves on.
double unbroken(const Shape& part, const Shape& whole) {
  double stretch = 1;
  bool repeats = false;
  for (int dim = -1; dim >= -whole.rank(); --dim) {
    if (whole[dim] == 1) continue;
    if (stretch > 1 && repeats != (part[dim] == 1)) break;
    repeats = part[dim] == 1;
    stretch *= static_cast<double>(whole[dim]);
  }
  return stretch;
}

void elementwise(const Launch& launch, Work& work) {
  const Operand* whole = largest(launch);
  for (const Operand& operand : launch.operands) {
    if (elements(&operand) <= 1 || elements(&operand) == work.elements || !fits(operand.shape, whole->shape)) continue;
    work.sweep = {&Constants::broadcast,
                  std::max(work.sweep.rows, work.elements / unbroken(operand.shape, whole->shape))};
  }
  if (work.dtype == DType::int64) work.take_slow_path(Slow::dtype, {&Constants::wide});
}

// Every tensor of the first list is worked on.
template <int kOpsPerElement>
void per_list_element(const Launch& launch, Work& work) {
  work.elements = 0;
  for (const Operand& operand : launch.operands) {
    if (operand.position == 0) work.elements += elements(&operand);
  }
  work.vector_ops = kOpsPerElement * work.elements;
}

void softmax(const Launch& launch, Work& work) {
  const Axis axis(largest(launch), launch.attribute("dim", -1));
  work.sweep.rows = axis.outer * axis.inner;
  if (axis.inner > 1) work.take_slow_path(Slow::axis, {&Constants::softmax_across, axis.outer, axis.length});
}

// Its two halves are the rows' halves, or else larger blocks.
void gated(const Launch& launch, Work& work) {
  const Axis axis(largest(launch), launch.attribute("dim", -1));
  if (axis.inner > 1) work.sweep = {work.sweep.pace, axis.outer};
}

// A row is all that has one mean.
void by_statistics(const Launch& launch, Work& work) {
  const double row = launch.attribute("normalized_shape");
  if (row > 0) work.sweep.rows = work.elements / row;
}

// A core takes a group of one image, channel by channel.
void by_groups(const Launch& launch, Work& work) {
  const Operand* input = largest(launch);
  const double groups = std::max(1.0, launch.attribute("group", std::min(32.0, size(input, 1))));
  work.sweep = {work.sweep.pace, size(input, 0) * groups, size(input, 1) / groups, true};
}

// The batch's statistics are those of a channel.
void by_channels(const Launch& launch, Work& work) {
  const Operand* input = largest(launch);
  const bool has_planes = input != nullptr && input->shape.rank() > 2;
  work.sweep = {work.sweep.pace, size(input, 0) * (has_planes ? size(input, 1) : 1)};
  if (launch.attribute("training") != 0) work.memory_bytes += dense_bytes(input);  // it is read once for them
}

// The kernel that a view needs is the copy itself.
void move(const Launch& launch, Work& work) {
  const auto view = std::ranges::find_if(launch.operands, [](const Operand& each) { return each.run > 0; });
  const double run = view != launch.operands.end() ? static_cast<double>(view->run) : launch.attribute("run");
  const bool is_layout = launch.attribute("layout") != 0;
  if (launch.operands.empty() || (run == 0 && !is_layout)) return;
  const Operand& source = view != launch.operands.end() ? *view : *largest(launch);
  const Work kernel = is_layout ? rearranging(&Constants::layout, bytes(source)) : reordering(source, run);
  work.kind = kernel.kind;
  work.sweep = kernel.sweep;
  work.vector_ops = kernel.vector_ops;
}

void copy(const Launch& launch, Work& work) {
  const Operand* near = nullptr;
  for (const Operand& operand : launch.operands) {
    if (operand.place == Place::device) near = &operand;
  }
  if (near == nullptr) return;
  for (const Operand& operand : launch.operands) {
    if (operand.place != Place::device) {
      work.host_bytes = bytes(operand);
    } else if (operand.allocation.id != 0 && operand.allocation.stream.device != launch.stream.device) {
      work.traffic = {Collective::send, bytes(operand), 2};
    }
  }
  if (work.host_bytes > 0) return;
  if (launch.operands.front().dtype == launch.operands.back().dtype) return move(launch, work);
  work.vector_ops = elements(near);
}

void scalar_download(const Launch& /*launch*/, Work& work) { work.host_bytes = work.memory_bytes; }

void unmeasured(const Launch& /*launch*/, Work& work) { work.is_measured = false; }

void fourier(const Launch& launch, Work& work) {
  const Operand* signal = largest(launch);
  work.vector_ops = 5 * elements(signal) * std::log2(std::max(2.0, size(signal, -1)));
  work.is_measured = false;
}

void factorisation(const Launch& launch, Work& work) {
  const Operand* matrix = largest(launch);
  work.vector_ops = 2 * elements(matrix) * std::min(size(matrix, -1), size(matrix, -2));
  work.is_measured = false;
}

void sleep(const Launch& launch, Work& work) { work.cycles = launch.attribute("cycles"); }

// The tile compiler has counted the work, and scheduled it on the cores.
void tile_kernel(const Launch& launch, Work& work) {
  work.schedule = launch.measures.schedule;
  work.cube_flops = work.schedule.cube_flops;
  work.vector_ops = work.schedule.vector_ops;
  std::set<double> sizes;
  for (const Operand& operand : launch.operands) sizes.insert(bytes(operand));
  for (const double size : sizes) work.distinct_bytes += size;
}

void triton_kernel(const Launch& launch, Work& work) {
  tile_kernel(launch, work);
  work.memory_bytes = std::min(work.memory_bytes, work.schedule.moved_bytes);  // what is read again comes from L2
  const bool is_of_grid = work.schedule.seconds_in_one_wave < work.schedule.seconds_without_scalar_code;
  work.slow = is_of_grid                                                          ? Slow::programs
              : work.schedule.seconds_without_scalar_code < work.schedule.seconds ? Slow::scalar_code
                                                                                  : Slow::no;
}

template <Collective kCollective>
void collective(const Launch& launch, Work& work) {
  double read = 0;
  double written = 0;
  for (const Operand& operand : launch.operands) (operand.writes() ? written : read) += bytes(operand);
  work.traffic.collective = kCollective;
  work.traffic.bytes = std::max(read, written);
}

// Kernels take contiguous tensors, but for products, which also take transposed ones. A view is copied first.
void copy_views(const Launch& launch, Work& work) {
  if (is_product(work.kind) || work.kind == Kind::rearranging || work.kind == Kind::collective) return;
  if (launch.touched || work.is_guess || work.schedule.seconds > 0) return;
  for (const Operand& operand : launch.operands) {
    if (operand.run == 0 || operand.picks || operand.place != Place::device) continue;
    const Work kernel = reordering(operand, static_cast<double>(operand.run));
    work.helpers.insert(work.helpers.end(), operand.use == Use::update ? 2 : 1, kernel);
  }
}

using Rows = Formula::Rows;

}  // namespace

const Formula kElementwise{"elementwise", Kind::vector, 1, elementwise};
const Formula kMovement{"movement"};
const Formula kClone{"movement", Kind::vector, 0, move};
const Formula kShuffle{"movement", Kind::vector, 2, unmeasured, &Constants::transpose};
const Formula kCopy{"copy", Kind::vector, 0, copy};
const Formula kScalarDownload{"copy", Kind::vector, 0, scalar_download};
const Formula kRmsNorm{"normalisation", Kind::rowwise, 5, by_statistics, &Constants::norm, Rows::unaligned};
const Formula kQuantisedNorm{"normalisation", Kind::rowwise, 5, nullptr, &Constants::quantised_norm, Rows::each};
const Formula kGatedRmsNorm{"normalisation", Kind::rowwise, 8, nullptr, &Constants::norm, Rows::unaligned};
const Formula kLayerNorm{"normalisation", Kind::rowwise, 8, by_statistics, &Constants::norm, Rows::unaligned};
const Formula kModulatedNorm{"normalisation", Kind::rowwise, 10, nullptr, &Constants::norm, Rows::unaligned};
const Formula kNormBackward{"normalisation", Kind::rowwise, 12, by_statistics, &Constants::norm, Rows::unaligned};
const Formula kGroupNorm{"normalisation", Kind::rowwise, 8, by_groups, &Constants::group_norm};
const Formula kBatchNorm{"normalisation", Kind::rowwise, 8, by_channels, &Constants::norm};
const Formula kBatchNormBackward{"normalisation", Kind::rowwise, 12, by_channels, &Constants::norm};
const Formula kSoftmax{"softmax", Kind::rowwise, 5, softmax, &Constants::softmax, Rows::unaligned};
const Formula kGating{"softmax", Kind::rowwise, 8, nullptr, &Constants::gating, Rows::each};
const Formula kActivation{"activation", Kind::vector, 8};
const Formula kPolynomial{"activation", Kind::vector, 8, nullptr, &Constants::polynomial};
const Formula kLongActivation{"activation", Kind::vector, 8, nullptr, &Constants::series};
const Formula kGatedActivation{"activation", Kind::vector, 4, gated, &Constants::fused, Rows::each};
const Formula kQuantisedActivation{"activation", Kind::vector, 3, nullptr, &Constants::quantise, Rows::each};
const Formula kTranscendental{"transcendental", Kind::vector, 4};
const Formula kTrigonometric{"transcendental", Kind::vector, 8, nullptr, &Constants::series};
const Formula kRotary{"rotary", Kind::vector, 3, nullptr, &Constants::fused};
const Formula kQuantise{"quantisation", Kind::vector, 3, nullptr, &Constants::fused};
const Formula kDynamicQuantise{"quantisation", Kind::quantise, 3, nullptr, &Constants::quantise, Rows::each};
const Formula kRouting{"routing", Kind::vector, 1, nullptr, &Constants::fused, Rows::each};
const Formula kRandom{"random", Kind::vector, 10, unmeasured, &Constants::series};
const Formula kIrregular{"irregular", Kind::vector, 1, unmeasured, &Constants::gather};
const Formula kFourier{"fft", Kind::vector, 0, fourier, &Constants::series};
const Formula kReduction{"reduction", Kind::reduction, 1, nullptr, &Constants::reduction};
const Formula kSquaresReduction{"reduction", Kind::reduction, 2, nullptr, &Constants::reduction};
const Formula kFactorisation{"linear algebra", Kind::vector, 0, factorisation, &Constants::series};
const Formula kOptimizer{"optimizer", Kind::vector, 0, per_list_element<12>, &Constants::fused};
const Formula kForeach{"foreach", Kind::vector, 0, per_list_element<1>, &Constants::lists};
const Formula kTileKernel{"tile kernel", Kind::tile, 0, tile_kernel};
const Formula kTritonKernel{"Triton kernel", Kind::tile, 0, triton_kernel};
const Formula kSleep{"sleep", Kind::vector, 0, sleep};
const Formula kAllReduce{"collective", Kind::collective, 0, collective<Collective::all_reduce>};
const Formula kAllGather{"collective", Kind::collective, 0, collective<Collective::all_gather>};
const Formula kReduceScatter{"collective", Kind::collective, 0, collective<Collective::reduce_scatter>};
const Formula kAllToAll{"collective", Kind::collective, 0, collective<Collective::all_to_all>};
const Formula kBroadcast{"collective", Kind::collective, 0, collective<Collective::broadcast>};
const Formula kSend{"collective", Kind::collective, 0, collective<Collective::send>};

}  // namespace formulas

Work Formula::apply(std::string_view op, double elements, double bytes, DType dtype, double rows) const {
  const bool by_rows = rows_cost != Rows::none && rows > 0;
  const bool are_batched = by_rows && rows_cost == Rows::unaligned && formulas::is_aligned(elements / rows, dtype);
  return {.kind = kind,
          .dtype = dtype,
          .op = op,
          .vector_ops = ops_per_element * elements,
          .elements = elements,
          .memory_bytes = bytes,
          .sweep = {pace, rows, are_batched ? 0. : 1., by_rows}};
}

Work Formula::apply(const Launch& launch) const {
  using namespace formulas;
  double bytes = 0;
  for (const Operand& operand : launch.operands) {
    if (operand.place == Place::device) bytes += moved(operand);
  }
  const Operand* most = largest(launch);
  const double rows = rows_cost != Rows::none ? elements(most) / std::max(1.0, size(most, -1)) : 0;
  const DType dtype = launch.operands.empty() ? DType::float32 : launch.operands.front().dtype;
  Work work = apply(launch.op->name, elements(most), bytes, dtype, rows);
  if (launch.traffic.ranks > 0) work.traffic = launch.traffic;
  if (refine != nullptr) refine(launch, work);
  if (uses_cube() && work.cube_flops == 0) work.kind = Kind::vector;
  copy_views(launch, work);
  if (!work.helpers.empty() && is_bare(launch)) work.helpers.clear();
  return work;
}

}  // namespace foothill
