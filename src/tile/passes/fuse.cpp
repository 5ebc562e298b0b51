#include "tile/passes/passes.h"
#include "tile/run/chain.h"

namespace foothill::tile {
namespace {

class Gatherer {
 public:
  explicit Gatherer(const Program& program) : program_(program) {}

  void add(Instruction instruction) {
    if (is_rowwise(program_, instruction)) {
      if (!fits(instruction)) close();
      if (width(instruction) != 1) width_ = width(instruction);
      chain_.push_back(std::move(instruction));
      return;
    }
    if (!may_pass(instruction)) close();
    done_.push_back(std::move(instruction));
  }

  Block finish() {
    close();
    return std::move(done_);
  }

 private:
  Index width(const Instruction& step) const {
    return program_.registers[step.op->kind == Kind::reduce ? step.inputs[0] : step.results[0]].shape.last();
  }

  Dims rows(const Instruction& step) const {
    const Dims& shape = program_.registers[step.results[0]].shape;
    return shape.with(shape.rank - 1, 1);
  }

  // One register has one value in a chain, so a step that writes a register which the chain uses starts another.
  bool fits(const Instruction& step) const {
    if (chain_.empty()) return true;
    const bool wide_enough = width(step) == 1 || width_ == 1 || width(step) == width_;
    return std::ssize(chain_) < kLongestChain && rows(step) == rows(chain_[0]) && wide_enough && !uses(step.results[0]);
  }

  bool makes(int id) const {
    return std::any_of(chain_.begin(), chain_.end(), [&](const Instruction& step) { return step.results[0] == id; });
  }

  bool uses(int id) const {
    return makes(id) || std::any_of(chain_.begin(), chain_.end(), [&](const Instruction& step) {
             return std::find(step.inputs.begin(), step.inputs.end(), id) != step.inputs.end();
           });
  }

  bool may_pass(const Instruction& other) const {
    if (stores(other.op->kind) || !other.blocks.empty() || is_cube(other.op->kind)) return false;
    return std::none_of(other.inputs.begin(), other.inputs.end(), [&](int id) { return makes(id); }) &&
           std::none_of(other.results.begin(), other.results.end(), [&](int id) { return uses(id); });
  }

  void close() {
    if (!chain_.empty()) chain_[0].fused = static_cast<int>(chain_.size());
    std::move(chain_.begin(), chain_.end(), std::back_inserter(done_));
    chain_.clear();
    width_ = 1;
  }

  const Program& program_;
  Block done_;
  Block chain_;
  Index width_ = 1;
};

}  // namespace

void fuse(Program& program) {
  for (const int block : reachable_blocks(program)) {
    Gatherer gatherer(program);
    for (Instruction& instruction : program.blocks[block]) gatherer.add(std::move(instruction));
    program.blocks[block] = gatherer.finish();
  }
}

}  // namespace foothill::tile
