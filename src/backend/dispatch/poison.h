#pragma once

#include "backend/dispatch/marks.h"
#include "backend/dispatch/plan.h"

// What unwritten memory does to an operator's results is found by running it twice more: with numbers there, and with
// NaN or other numbers. Where the two differ, the result is undefined. So a product with 0 passes it on, as on the
// device, and a length or a block table that leaves it out does not.
namespace foothill {

// Bytes of the device's memory, to be put back.
class Backup {
 public:
  explicit Backup(Runs runs);
  void restore() const;

  const Runs& runs() const { return runs_; }
  at::Tensor values(at::ScalarType type) const { return bytes_.view(type); }

 private:
  Runs runs_;
  at::Tensor bytes_;
};

struct Trial {
  struct Region {
    Runs runs;
    at::ScalarType type;
  };

  std::vector<Region> unwritten;
  std::vector<Region> written;  // arguments
  std::vector<Backup> before;   // those that the operator also reads, as they were before it ran
};

// For each tensor among the results, and for the elements of each written region: whether they differed.
struct Differences {
  std::vector<at::Tensor> results;
  std::vector<at::Tensor> written;
};

// After the operator has run, on these arguments, which are on the CPU. Memory is left as it was. Throws what the
// operator does.
Differences try_poison(const Plan& plan, const torch::jit::Stack& arguments, const Trial& trial, int device);

}  // namespace foothill
