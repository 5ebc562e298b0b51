#pragma once

#include <torch/csrc/distributed/c10d/Work.hpp>

#include "machine/streams.h"

namespace foothill {

// A collective that has been queued on its group's stream.
class HcclWork final : public c10d::Work {
 public:
  HcclWork(Stream stream, std::vector<at::Tensor> results);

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
  c10::intrusive_ptr<c10::ivalue::Future> future_;
};

}  // namespace foothill
