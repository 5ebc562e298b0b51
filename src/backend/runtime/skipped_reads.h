#pragma once

#include <cstdint>
#include <vector>

#include "backend/aten.h"
#include "launch/launch.h"

// What the host reads of skipped values. Only for a run that skips them.
namespace foothill {

// A read that may decide a branch.
enum class ScalarRead : std::uint8_t { none, number, comparison };

// Whether it asks which of two floats is the larger.
bool ranks_floats(const Launch& launch);
// To be told of every launch, so that the flag of such a comparison is known when it is read.
void watch_result(const std::vector<c10::IValue>& results, bool ranks_skipped_floats);

// For the report: the host reads a value that was not computed, at this line. `whole` is undefined if it reads a size.
void note_skipped_read(const at::Tensor& whole, Site site);

// What this thread has read since it last asked.
ScalarRead take_skipped_scalar();

// Gives the host what the tensor is taken to be. Zeros take none of its memory.
void download_skipped(const at::Tensor& to, const at::Tensor& from, Site site);

}  // namespace foothill
