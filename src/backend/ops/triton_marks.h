#pragma once

#include "launch/launch.h"

// What unwritten memory does to a Triton kernel's results. As in dispatch/poison.h, it runs again with other values
// there, and what then differs is undefined.
namespace foothill {

namespace triton {
class Kernel;
class Undo;
struct Request;
}  // namespace triton

bool may_read_unwritten(const Launch& launch);

// After the kernel has run and before its launch is submitted. Gives that its residue, and leaves memory as it is.
void follow_unwritten(Launch& launch, const triton::Kernel& kernel, triton::Request request, const triton::Undo& undo);

}  // namespace foothill
