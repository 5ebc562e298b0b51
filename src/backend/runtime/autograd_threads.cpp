#include "backend/runtime/autograd_threads.h"

#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/engine.h>

#include <atomic>
#include <future>
#include <thread>

#include "backend/runtime/device.h"

namespace foothill {
namespace {

constexpr std::chrono::seconds kPatience{5};  // a daemon thread's pass may never end

std::atomic<std::uint32_t> devices_used;  // a bit for each

// A thread takes its passes in turn, and these hold nothing of Python's.
void run_empty_passes() {
  for (std::uint32_t device = 0, rest = devices_used; rest != 0; ++device, rest >>= 1U) {
    if ((rest & 1U) == 0) continue;
    const at::Tensor leaf = at::empty({0}, at::device(npu(static_cast<int>(device)))).set_requires_grad(true);
    torch::autograd::grad({leaf}, {leaf}, {at::empty_like(leaf)});
  }
}

using torch::autograd::Engine;

struct EngineQueues : Engine {
  static auto& of(Engine& engine) { return engine.*&EngineQueues::device_ready_queues_; }
};

}  // namespace

void add_autograd_threads() {
  static std::mutex adding;
  const std::lock_guard lock(adding);
  Engine& engine = Engine::get_default_engine();
  try {
    engine.initialize_device_threads_pool();
  } catch (const c10::Error&) {
    return;  // after a fork; backward() will say so itself
  }
  auto& queues = EngineQueues::of(engine);
  for (int device = static_cast<int>(queues.size()); device < machine().settings().devices; ++device) {
    const auto queue = queues.emplace_back(std::make_shared<torch::autograd::ReadyQueue>());
    std::thread(&Engine::thread_init, &engine, device, queue, true).detach();
  }
}

void note_backward_on(int device) { devices_used |= 1U << device; }

void wait_for_autograd_threads() {
  if (devices_used == 0 || in_bad_fork()) return;
  std::packaged_task<void()> passes(run_empty_passes);
  const std::future<void> done = passes.get_future();
  // A new thread has none of the caller's modes and hooks.
  std::thread thread(std::move(passes));
  done.wait_for(kPatience) == std::future_status::ready ? thread.join() : thread.detach();
}

}  // namespace foothill
