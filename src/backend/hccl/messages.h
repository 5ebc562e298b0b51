#pragma once

#include <functional>

#include "backend/hccl/exchange.h"

// Sends and receives. They only start when they are issued, since two ranks may both send first, and
// stay open even if the program drops their Work.
namespace foothill {

// Each takes an npu tensor, and returns what waits for the message.
std::function<void()> start_send(const Exchange& exchange, const at::Tensor& tensor, int peer, int tag);
std::function<void()> start_receive(const Exchange& exchange, const at::Tensor& tensor, int peer, int tag);

// A device sync covers a receive as well as its wait() does.
void finish_receives();

}  // namespace foothill
