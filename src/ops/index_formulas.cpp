// The formulas of what goes by indices, or gives them.
#include <algorithm>
#include <cmath>

#include "ops/formulas.h"
#include "ops/operands.h"

namespace foothill::formulas {
namespace {

constexpr double kLongScan = 512;  // below it, the launches that combine the blocks cost what they save

// The vector unit handles items of two and four bytes. Others go one at a time.
bool is_awkward(DType dtype) { return item_bytes(dtype) != 2 && item_bytes(dtype) != 4; }

// How many places the indices name: the largest of them, as they broadcast together. A mask names as many as the
// tensor `picked` has rows.
double places(const Launch& launch, const Operand* picked = nullptr) {
  double most = 0;
  for (const Operand& operand : launch.operands) {
    if (operand.position <= 0 || !listed("ind* slot*", launch.op->arguments[operand.position])) continue;
    most = std::max(most, item_bytes(operand.dtype) == 1 ? size(picked, 0) : elements(&operand));
  }
  return most;
}

// An index that is expanded along the rows picks them whole, and has kernels of its own. Gives how many, or else 0.
double expanded_rows(const Launch& launch) {
  const Operand* index = launch.operand("index");
  return index != nullptr && bytes(*index) < dense_bytes(index) ? bytes(*index) / item_bytes(index->dtype) : 0;
}

// Only the chosen rows of the table are read.
void gather_rows(const Launch& launch, Work& work) {
  if (launch.operands.empty()) return;
  work.kind = Kind::indexing;
  work.memory_bytes += dense_bytes(launch.output()) - moved(launch.operands.front());
  work.elements = elements(launch.output());
  const double indexed = places(launch, launch.output());
  work.sweep.rows = indexed > 0 ? Axis(&launch.operands.front(), launch.attribute("dim")).outer * indexed
                                : work.elements / std::max(1.0, size(launch.output(), -1));
}

void gather_elements(const Launch& launch, Work& work) {
  gather_rows(launch, work);
  if (launch.operands.empty()) return;
  if (const double rows = expanded_rows(launch); rows > 0) {
    work.sweep = {&Constants::lookup, rows};
    return;
  }
  work.vector_ops = work.elements;
  work.sweep.rows = 0;
  if (is_awkward(work.dtype)) {
    work.take_slow_path(Slow::dtype, {&Constants::scalar});
  } else if (Axis(&launch.operands.front(), launch.attribute("dim")).inner == 1) {
    work.sweep = {&Constants::scalar};
  } else {
    transpose_round(launch, Slow::no, work);
  }
}

// In place, only the chosen rows of the target are written.
void put(const Launch& launch, Work& work) {
  if (launch.operands.empty()) return;
  const Operand& target = launch.operands.front();
  const double touched = std::max(elements(any_of(launch, {"values", "source", "src"})), places(launch));
  work.kind = Kind::indexing;
  work.vector_ops = touched;
  if (target.writes()) work.elements = touched;
  if (target.writes()) work.memory_bytes += touched * item_bytes(target.dtype) - moved(target);
}

void scatter_elements(const Launch& launch, Work& work) {
  put(launch, work);
  if (const double rows = expanded_rows(launch); rows > 0) work.sweep = {&Constants::add_rows, rows, 1, true};
}

void scatter_rows(const Launch& launch, Work& work) {
  put(launch, work);
  work.sweep.rows = places(launch, launch.operand("values"));
}

void add_rows(const Launch& launch, Work& work) {
  scatter_rows(launch, work);
  work.sweep.rows *= Axis(launch.operand("source"), launch.attribute("dim")).outer;
  work.sweep.whole_rows = true;
  if (item_bytes(work.dtype) == 8) work.move_to_ai_cpu();
}

// Of a cache, the launch has only the rows that are written.
void store_rows(const Launch& launch, Work& work) {
  work.elements = std::min(work.elements, work.memory_bytes / 2 / item_bytes(work.dtype));
  work.sweep.rows = places(launch);
}

// It reads one element for each target. In fp16 its kernel first casts them all.
void picked_loss(const Launch& launch, Work& work) {
  const Operand* scores = launch.operand("self");
  if (scores == nullptr) return;
  work.sweep.rows = elements(launch.operand("target"));
  work.memory_bytes -= bytes(*scores);
  if (scores->dtype == DType::float16) work.helpers.push_back(rearranging(&Constants::stream, 1.5 * bytes(*scores)));
}

void argmax(const Launch& launch, Work& work) {
  if (elements(launch.output()) <= 1) {
    // Of a whole tensor, only the place of the extreme is slow to find.
    const bool finds_place = launch.operands.empty() || launch.operands.back().dtype == DType::int64;
    work.sweep = finds_place ? Sweep{work.sweep.pace, 1, 1, true} : Sweep{&Constants::reduction};
    return;
  }
  const Axis axis(largest(launch), launch.attribute("dim", -1));
  work.sweep = {work.sweep.pace, axis.outer * axis.inner, 1, true};
  if (axis.inner > 1) work.take_slow_path(Slow::axis, {&Constants::argmax_across, axis.outer, axis.length});
  if (item_bytes(work.dtype) == 8) work.take_slow_path(Slow::dtype, {&Constants::scalar});
}

// A whole sort keeps a row on one core, and a choice of the best shares it out.
void sorting(const Launch& launch, Work& work) {
  const Axis axis(largest(launch), launch.attribute("dim", -1));
  const bool is_choice = launch.attribute("k") > 0;
  work.sweep = {work.sweep.pace, axis.outer * axis.inner, 1, !is_choice};
  if (is_integer(work.dtype)) return work.move_to_ai_cpu();
  if (axis.inner > 1) transpose_round(launch, Slow::axis, work);
}

// The kernel steps along the first axis, with all the others side by side.
void scan(const Launch& launch, Work& work) {
  const Axis axis(largest(launch), launch.attribute("dim", -1));
  work.sweep = {work.sweep.pace, 1, axis.length};
  if (axis.length > kLongScan) {
    work.take_slow_path(Slow::length, work.sweep);
    work.usual.steps = 2 * std::sqrt(axis.length);  // in blocks, and then over their ends
  }
  if (axis.outer > 1) transpose_round(launch, Slow::no, work);
}

// No running sum was measured. It is taken to go like a search for the largest, whose every step waits for the last.
void running_sum(const Launch& launch, Work& work) {
  const Axis axis(largest(launch), launch.attribute("dim", -1));
  work.sweep = axis.inner > 1 ? Sweep{&Constants::argmax_across, axis.outer, axis.length}
                              : Sweep{&Constants::sort, axis.outer, 1, true};
  work.is_measured = false;
}

}  // namespace

const Formula kLookup{"gather", Kind::vector, 0, gather_rows, &Constants::lookup};
const Formula kIndex{"gather", Kind::vector, 0, gather_rows, &Constants::index};
const Formula kGather{"gather", Kind::vector, 0, gather_elements, &Constants::gather};
const Formula kPutRows{"scatter", Kind::vector, 0, scatter_rows, &Constants::index};
const Formula kAddRows{"scatter", Kind::vector, 0, add_rows, &Constants::add_rows};
const Formula kCacheWrite{"movement", Kind::vector, 0, store_rows, &Constants::fused};
const Formula kScatter{"scatter", Kind::vector, 0, scatter_elements, &Constants::scatter};
const Formula kPickedLoss{"reduction", Kind::indexing, 0, picked_loss, &Constants::loss};
const Formula kArgmax{"reduction", Kind::ordering, 1, argmax, &Constants::argmax};
const Formula kSort{"sort", Kind::ordering, 1, sorting, &Constants::sort};
const Formula kScan{"scan", Kind::ordering, 1, scan, &Constants::scan};
const Formula kRunningSum{"scan", Kind::ordering, 1, running_sum};

}  // namespace foothill::formulas
