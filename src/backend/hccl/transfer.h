#pragma once

#include <atomic>
#include <functional>

#include "backend/hccl/exchange.h"
#include "backend/hccl/signature.h"
#include "machine/graph.h"

namespace foothill {

// One collective or message, as the program has called it. It owns nothing on the device.
struct Collecting {
  using Values = std::function<void(const Exchange&, const Tensors& written, const Tensors& read)>;

  Graph::Kernel kernel;  // its launch, and what has become of that memory
  Tensors written;       // aliases, in the order of the operands
  Tensors read;
  bool in_place = false;
  Signature signature;
  Values values;                    // on flat copies of those
  int peer = Signature::kNone;      // of a message
  std::vector<int> awaited;         // places among the live ranks
  std::function<int()> tag_source;  // of a message: each call gives the next of its kind to that peer
};

// One run of it. The inputs are copied as it is issued, and the outputs as it is needed, so that no value depends on
// when the other ranks come.
class Transfer {
 public:
  // Before its launch is submitted.
  explicit Transfer(std::shared_ptr<const Collecting> call);

  // On any thread: meets the other ranks, and unless they disagree, moves the data.
  void perform(const Exchange& exchange, Time ready, std::atomic<int>& moving);
  // Writes the outputs, and gives what is undefined in them.
  std::shared_ptr<Residue> deliver();

  const Collecting& call() const { return *call_; }
  const std::optional<Fault>& fault() const { return fault_; }
  // When the last rank was ready.
  Time start() const { return start_; }

 private:
  std::vector<Signature> meet(const Exchange& exchange) const;

  std::shared_ptr<const Collecting> call_;
  Signature signature_;
  int tag_ = 0;
  Tensors written_;
  Tensors read_;
  Tensors written_marks_;
  Tensors read_marks_;
  std::optional<Lineage> lineage_;  // of its own inputs' unwritten bytes
  std::optional<SourceLine> unwritten_from_;
  std::optional<Fault> fault_;
  Time start_{};
};

// The user's line in a call stack, or with kNoSite the current one. Python gives it.
SourceLine line_of(Site site);
void find_lines_with(std::function<SourceLine(Site)> finder);
Site site_of(const SourceLine& line);

}  // namespace foothill
