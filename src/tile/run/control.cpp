// A frame's control flow.
#include <exception>
#include <utility>

#include "tile/run/frame.h"
#include "tile/run/numbers.h"

namespace foothill::tile {

void Frame::run(int block) {
  const Block& instructions = program_.blocks[block];
  for (std::size_t at = 0; at < instructions.size();) {
    const Instruction& instruction = instructions[at];
    const auto steps = std::span(instructions).subspan(at, std::max(1, instruction.fused));
    at += steps.size();
    const Instruction* next = at < instructions.size() ? &instructions[at] : nullptr;
    try {
      if (is_control(instruction.op->kind)) {
        control(instruction);
      } else {
        instruction.fused > 0 ? chain(steps, next) : operate(instruction, next);
      }
    } catch (const std::domain_error& error) {
      reject(program_, instruction.line, kBadValue, error.what());
    }
    for (const Instruction& step : steps) release(step);
  }
}

void Frame::control(const Instruction& instruction) {
  const auto scalar = [&] { return scalars_.evaluate(instruction.scalars[0]); };
  switch (instruction.op->kind) {
    case Kind::loop:
      return loop(instruction);
    case Kind::branch:
      return run(instruction.blocks[scalar() != 0 ? 0 : 1]);
    case Kind::set:
      return scalars_.set(instruction.variable, scalar());
    case Kind::load:
      return scalars_.set(instruction.variable, loads_.emplace_back(load(instruction)));
    case Kind::extent:
      return scalars_.set(instruction.variable,
                          loads_.emplace_back(array(instruction.inputs[0]).sizes[instruction.options.axis]));
    case Kind::require:
      if (scalar() == 0) reject(program_, instruction.line, kBadProgram, "this assertion fails at run time");
      return;
    default:
      if (const Index length = scalar(), block = instruction.options.count; length > 0 && length % block != 0) {
        const Index rest = length % block;
        findings_.warn(kUndefined, instruction.line,
                       text("this view has no valid_shape, but its loop covers a length of ", length, " in blocks of ",
                            block, ": elements ", rest, ':', block, " along axis ", instruction.options.axis,
                            " of the last block lie outside the valid data, and are used. Pass a valid_shape with "
                            "(length - offset).min(",
                            block, ") there."));
      }
  }
}

Index Frame::load(const Instruction& instruction) {
  const Array& source = array(instruction.inputs[0]);
  const Register& named = program_.registers[instruction.inputs[0]];
  Dims index;
  for (const Index each : scalars_.evaluate(instruction.scalars)) index.push(each);
  const Box cell = Box::at(index, Dims::filled(index.rank, 1));
  if (!cell.meets(Box::whole(source.sizes))) {
    // Kernels do read past a table, and then ignore what they get.
    findings_.warn(kLoadOutOfBounds, instruction.line,
                   text("a read is out of bounds: ", cell, " of ", title(named), ", whose valid shape is ",
                        source.sizes, ". The device would read garbage; here it is 0."));
    return 0;
  }
  if (source.marks != nullptr && has_undefined(part(source, cell))) {
    findings_.report(part(source, cell), index, instruction.line, "a run-time integer, read from " + title(named));
  }
  return read_integer(source.at(index), source.item);
}

void Frame::loop(const Instruction& instruction) {
  const Range range(scalars_.evaluate(instruction.scalars));
  if (instruction.independent && std::find(colliding_.begin(), colliding_.end(), &instruction) == colliding_.end() &&
      may_share(*instruction.independent, range.count)) {
    if (loop_on_threads(instruction, range)) return scalars_.set(instruction.variable, range[range.count - 1]);
    colliding_.push_back(&instruction);
  }
  for (Index iteration = 0; iteration < range.count; ++iteration) {
    scalars_.set(instruction.variable, range[iteration]);
    run(instruction.blocks[0]);
  }
}

bool Frame::may_share(const Sharing& sharing, Index iterations) {
  constexpr double kWorthThreads = 1 << 17;
  constexpr Index kEnoughIterations = 4;  // with fewer, threads are better spent further in
  if (threads_.count == 1 || iterations < std::min<Index>(threads_.count, kEnoughIterations) ||
      sharing.work * static_cast<double>(iterations) < kWorthThreads) {
    return false;
  }
  for (const int id : sharing.reads) array(id);
  for (const int id : sharing.writes) {
    own(id);
    Array& target = registers_[id];
    const Dims& shape = program_.registers[id].shape;
    if (!shape.dynamic() && target.sizes != shape) return false;  // a store could make it grow
    if (!target.argument && target.marks == nullptr) add_marks(target, 0);
    const auto meets = [&](int other) { return may_overlap(target, registers_[other]); };
    if (std::any_of(sharing.reads.begin(), sharing.reads.end(), meets) ||
        std::count_if(sharing.writes.begin(), sharing.writes.end(), meets) > 1) {
      return false;
    }
    detach_relatives(id, target);
  }
  return true;
}

// Offsets may come from data, so only running shows whether two iterations store to one place. If they do, the loop can
// simply run again in order: it reads nothing that it writes.
bool Frame::loop_on_threads(const Instruction& instruction, const Range& range) {
  constexpr Index kSharesPerThread = 16;  // iterations differ in length
  struct Share {
    std::vector<Index> loads;
    std::vector<Store> stores;
    std::exception_ptr error;
  };
  std::vector<Share> shares(std::min(range.count, kSharesPerThread * threads_.count));
  const Index count = std::ssize(shares);
  const std::vector<Index> earlier = std::exchange(loads_, {});
  threads_.parallel(count, [&](Index share) {
    try {
      Frame frame = *this;
      frame.threads_ = {in_turn, 1};
      frame.sharing_ = &*instruction.independent;
      const auto first = [&](Index at) { return range.count / count * at + std::min(at, range.count % count); };
      for (Index iteration = first(share); iteration < first(share + 1); ++iteration) {
        frame.scalars_.set(instruction.variable, range[iteration]);
        frame.run(instruction.blocks[0]);
      }
      shares[share] = {std::move(frame.loads_), std::move(frame.stores_)};
    } catch (...) {
      shares[share].error = std::current_exception();
    }
  });
  loads_ = earlier;
  std::vector<Store> stores;
  for (Index share = 0; share < count; ++share) {
    if (shares[share].error) std::rethrow_exception(shares[share].error);
    for (const Store& store : shares[share].stores) stores.push_back({store.target, share, store.box});
  }
  if (collide(stores)) return false;
  for (const Share& share : shares) loads_.insert(loads_.end(), share.loads.begin(), share.loads.end());
  return true;
}

// May also say so where finding out would take too long.
bool Frame::collide(std::vector<Store>& stores) {
  std::sort(stores.begin(), stores.end(), [](const Store& a, const Store& b) {
    return a.target != b.target ? a.target < b.target : a.box.low[0] < b.box.low[0];
  });
  Index budget = 256 * std::ssize(stores) + (1 << 16);
  for (auto a = stores.begin(); a != stores.end(); ++a) {
    for (auto b = a + 1; b != stores.end() && b->target == a->target && b->box.low[0] < a->box.high[0]; ++b) {
      if (--budget < 0 || (a->share != b->share && a->box.meets(b->box))) return true;
    }
  }
  return false;
}

}  // namespace foothill::tile
