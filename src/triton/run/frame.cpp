#include "triton/run/frame.h"

#include <cstdio>
#include <sstream>

#include "tile/ir/mistake.h"
#include "triton/run/integers.h"

namespace foothill::triton {
namespace {

using tile::text;

// A wait that has not ended by then never will, as no other program runs meanwhile.
constexpr Index kMostPolls = 1 << 20;

void add(Pipes& sum, const Pipes& more) {
  sum = {sum.load + more.load, sum.store + more.store,   sum.vector + more.vector,
         sum.cube + more.cube, sum.serial + more.serial, sum.scalar + more.scalar};
}

// The busiest pipe hides the others, but for filling and draining them once.
Pipes overlapped(const Pipes& all, Index rounds) {
  const double busiest = std::max({all.load, all.store, all.vector, all.cube});
  const double rest = all.sum() - all.serial - busiest;
  return {.serial = all.serial + busiest + rest / static_cast<double>(std::max<Index>(rounds, 1)),
          .scalar = all.scalar};
}

Value constant(Index integer, double real, const Type& type) {
  if (type.item == DType::boolean) return mask_of(integer != 0, type.shape);
  return is_real(type.item) ? Value{.real = rounded(static_cast<float>(real), type.item)}
                            : Value{.base = wrapped(integer, type.item)};
}

std::string spelled(Operand operand) {
  const Table table = packed(operand);
  const Type& type = operand.type;
  std::ostringstream out;
  for (Index lane = 0; lane < type.shape.elements(); ++lane) {
    const Value element = element_of(table, lane, type.item);
    out << (lane > 0 ? ", " : "");
    is_real(type.item)           ? out << element.real
    : type.item == DType::uint64 ? out << std::uint64_t(element.base)
                                 : out << element.base;
  }
  return type.shape.rank() > 0 ? "[" + out.str() + "]" : out.str();
}

}  // namespace

Frame::Frame(const Program& program, const Request& request, const std::vector<bool>& written, bool writes_anywhere)
    : program_(program), request_(request), writes_anywhere_(writes_anywhere), values_(program.types.size()) {
  for (int id = 0; id < std::ssize(request.arguments); ++id) {
    const Argument& argument = request.arguments[id];
    values_[id] = constant(argument.integer, argument.real, program.types[id]);
    log.zones.push_back({argument.storage.start(), argument.storage.end(), id});
    const auto first = std::ranges::find(log.zones, argument.storage.start(), &Zone::start);
    first->may_change |= written[id] || writes_anywhere;
    zone_of_.push_back(argument.storage.empty() ? id : first->parameter);
  }
  run(program.prologue);
}

Pipes Frame::run(Index number) {
  number_ = number;
  is_guarded_ = false;
  pipes_ = {};
  try {
    run(program_.body);
  } catch (const Stopped&) {
    if (!request_.is_rehearsal) throw;
  }
  return pipes_;
}

bool Frame::run(const Block& block) {
  add(pipes_, block.cycles);
  log.cube_flops += block.cube_flops;
  log.vector_ops += block.vector_ops;
  const Grid& grid = request_.grid;
  for (const Instruction& instruction : block.instructions) {
    const Call call{instruction, values_, program_.types};
    const Op op = instruction.op;
    if (op >= Op::add && op < Op::equal && call.type().shape.rank() == 0 && is_integer(call.type().item)) {
      values_[instruction.results[0]].base = apply(op, call.type().item, call[0].value.base, call[1].value.base);
    } else if (is_elementwise(op)) {
      elementwise(call);
    } else if (op == Op::constant) {
      call.give(constant(instruction.integer, instruction.real, call.type()));
    } else if (op == Op::arange) {
      call.give(Value{.base = instruction.integer, .steps = {call.type().shape[0] > 1 ? 1 : 0}});
    } else if (op == Op::program_id) {
      const Grid place{number_ % grid[0], number_ / grid[0] % grid[1], number_ / grid[0] / grid[1]};
      values_[instruction.results[0]].base = place[instruction.axis];
    } else if (op == Op::num_programs) {
      call.give(Value{.base = grid[instruction.axis]});
    } else if (op <= Op::histogram) {
      if (!rearrange(call) && !has_fault(log.faults, kLoadOutOfBounds, instruction.line))
        log.faults.push_back(
            {kLoadOutOfBounds, instruction.line, program_name(number_, grid) + " has an index outside the block"});
    } else if (op < Op::dot) {
      instruction.blocks.empty() ? reduce(call) : combine(call);
    } else if (op == Op::dot) {
      dot(call);
    } else if (is_access(op)) {
      access(call);
    } else if (op > Op::exit) {
      report(call);
    } else if (!steer(instruction)) {
      return false;
    }
    for (const Id id : instruction.last_uses) values_[id].table.owner = {};
  }
  return true;
}

bool Frame::steer(const Instruction& instruction) {
  if (instruction.op != Op::branch) return instruction.op != Op::exit && loop(instruction);
  const Block& taken = instruction.blocks[values_[instruction.inputs[0]].base != 0 ? 0 : 1];
  if (!run(taken)) return false;
  pass(taken.yields, instruction.results);
  return true;
}

bool Frame::loop(const Instruction& instruction) {
  const Block& body = instruction.blocks[0];
  const std::size_t carried = instruction.results.size();
  for (std::size_t at = 0; at < carried; ++at) values_[body.arguments[at]] = values_[instruction.inputs[at]];
  const Pipes before = std::exchange(pipes_, {});
  Index rounds = 0;
  if (instruction.op == Op::loop) {
    const auto bound = [&](int which) { return __int128{values_[instruction.inputs[carried + which]].base}; };
    const __int128 stop = bound(1);
    const __int128 step = bound(2);
    // The device counts down only by a constant step.
    const bool descends = instruction.is_reversed;
    for (__int128 counter = bound(0); descends ? counter > stop : counter < stop; counter += step, ++rounds) {
      if (!descends && step <= 0)
        throw Stopped(instruction.line, text("the loop never ends: its step is ", Index(step)));
      values_[body.arguments.back()] = {.base = static_cast<Index>(counter)};
      run(body);
      pass(body.yields, body.arguments);
    }
  } else {
    const Block& test = instruction.blocks[1];
    for (; run(test) && values_[test.yields[0]].base != 0; ++rounds) {
      if (instruction.polls && !request_.has_values && rounds > 0) break;  // nothing that it waits for is stored
      if (instruction.polls && rounds == kMostPolls)
        throw Stopped(
            instruction.line,
            program_name(number_, request_.grid) +
                " waits for a later program. foothill runs them in order, and the device starts only so many at once");
      run(body);
      pass(body.yields, body.arguments);
    }
  }
  if (instruction.overlaps) pipes_ = overlapped(pipes_, rounds);
  add(pipes_, before);
  for (std::size_t at = 0; at < carried; ++at)
    values_[instruction.results[at]] = std::move(values_[body.arguments[at]]);
  return true;
}

// All at once, as variables may swap.
void Frame::pass(const std::vector<Id>& from, const std::vector<Id>& to) {
  for (const Id id : from) passing_.push_back(values_[id]);
  for (std::size_t at = 0; at < from.size(); ++at) values_[to[at]] = std::move(passing_[at]);
  passing_.clear();
}

// A reduction or a scan by the kernel's own function, one element at a time.
void Frame::combine(const Call& call) {
  const Instruction& instruction = call.instruction;
  const Block& combiner = instruction.blocks[0];
  const auto count = static_cast<int>(instruction.inputs.size());
  const Lines lines(call[0].type.shape, instruction.axis);
  std::vector<Table> from;
  std::vector<Table> to;
  for (int at = 0; at < count; ++at) {
    from.push_back(packed(call[at]));
    to.push_back(new_table(call.type(at).shape, call.type(at).item));
  }
  for (Index line = 0; line < lines.count(); ++line) {
    for (Index place = 0; place < lines.length; ++place) {
      const Index lane = lines.lane(line, instruction.is_reversed ? lines.length - 1 - place : place);
      for (int at = 0; at < count; ++at)
        values_[combiner.arguments[place == 0 ? at : count + at]] = element_of(from[at], lane, call.type(at).item);
      if (place > 0) {
        run(combiner);
        pass(combiner.yields, combiner.arguments);
      }
      for (int at = 0; at < count; ++at)
        set_element(to[at], instruction.op == Op::scan ? lane : line, values_[combiner.arguments[at]],
                    call.type(at).item);
    }
  }
  for (int at = 0; at < count; ++at) call.give(std::move(to[at]), at);
}

void Frame::report(const Call& call) {
  const Instruction& instruction = call.instruction;
  if (instruction.op == Op::check) {
    const Table flags = packed(call[0]);
    const std::span all(reinterpret_cast<const float*>(flags.data), call[0].type.shape.elements());
    if (std::ranges::count(all, 0.F) == 0) return;
    throw Stopped(instruction.line, text("an assertion fails in ", program_name(number_, request_.grid),
                                         instruction.text.empty() ? "" : ": ", instruction.text));
  }
  if (request_.is_rehearsal) return;
  std::string line = text(program_name(number_, request_.grid), ": ", instruction.text);
  for (int at = 0; at < std::ssize(instruction.inputs); ++at) line += " " + spelled(call[at]);
  std::puts(line.c_str());
  std::fflush(stdout);
}

}  // namespace foothill::triton
