#pragma once

#include <torch/csrc/distributed/c10d/Work.hpp>

#include "machine/streams.h"

namespace foothill {

// How the tensors of a collective are kept from reuse while it runs: MULTI_STREAM_MEMORY_REUSE.
enum class Shield : std::uint8_t {
  recorded,             // 0: as by record_stream
  recorded_until_wait,  // 1, the default, and 3
  kept_until_wait,      // 2
};

Shield shield();

// A collective that has been queued on its group's stream.
class HcclWork final : public c10d::Work {
 public:
  HcclWork(Stream stream, std::vector<at::Tensor> results, const std::vector<at::Tensor>& used);

  // The current stream waits, not the host.
  bool wait(std::chrono::milliseconds timeout) override;
  void synchronize() override { wait(kNoTimeout); }
  bool isCompleted() override;
  bool isSuccess() const override { return true; }
  std::vector<at::Tensor> result() override { return results_; }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override { return future_; }

 private:
  Mark done_;
  std::vector<at::Tensor> results_;
  // Until the first wait.
  std::vector<c10::weak_intrusive_ptr<c10::StorageImpl>> recorded_;
  std::vector<c10::Storage> kept_;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
};

// Of a collective on the CPU.
c10::intrusive_ptr<c10d::Work> finished_work(const std::vector<at::Tensor>& results);

}  // namespace foothill
