#include "tile/run/chain.h"

#include "tile/run/numbers.h"

namespace foothill::tile {
namespace {

constexpr Index kChunk = 2048;     // elements: a few such values fit the first-level cache
constexpr Index kTaskChunks = 16;  // enough work to be worth a thread
constexpr int kMostValues = 4 * kLongestChain;

struct Value {
  const Array* array;
  int id;
  Index width;   // the columns that the chain needs
  bool wide;     // its static width is not 1
  bool regular;  // its rows are `row` elements apart in memory
  Index row;
  bool in_place;   // arithmetic uses its memory as it is
  int first_step;  // that reads or makes it
  int last_step;
  int slot;  // otherwise
};

struct Step {
  const Instruction* instruction;
  std::array<int, 3> inputs;
  int result;
  bool only_rounds;
};

struct Chunk {
  Index row, rows, column, columns;

  // A slot has room for `columns`, even where an input is valid further than any step reads.
  Index width(const Value& value) const {
    return value.wide ? std::clamp<Index>(value.width - column, 0, columns) : value.width;
  }
};

// Rows that follow one another in every operand are one row.
void flatten(Rowwise& p) {
  const auto follows = [&](const Lane& lane) {
    return p.columns == 1 ? lane.row <= 1 : lane.row == lane.step * p.columns;
  };
  if (p.result.row != p.columns || !std::all_of(p.inputs.begin(), p.inputs.end(), follows)) return;
  for (Lane& lane : p.inputs) lane.step = lane.row != 0 ? 1 : 0;
  p.columns *= p.rows;
  p.rows = 1;
}

class Chain {
 public:
  Chain(const Program& program, std::span<const Instruction> instructions, std::span<const Array> registers)
      : program_(program), registers_(registers), domain_(registers[instructions[0].results[0]].sizes) {
    for (const Instruction& instruction : instructions) add(instruction);
    assign_slots();
  }

  void run(Parallel parallel) const {
    const Index rows = domain_.rank > 0 ? domain_.with(domain_.rank - 1, 1).elements() : 1;
    // A reduction needs whole rows.
    const Index columns = reduces_ ? width_ : std::min(width_, kChunk);
    const Index height = std::max<Index>(1, kChunk / columns);
    const Index across = ceil_div(width_, columns);
    const Index chunks = ceil_div(rows, height) * across;
    const Index slot_bytes = 8 * (round_up(height * columns, kWidestVector) + kWidestVector);
    const Index tasks = std::max<Index>(1, chunks / kTaskChunks);
    const auto task = [&](Index index) {
      const auto memory = allocate(slots_ * slot_bytes);
      std::array<Lane, kMostValues> lanes;
      for (Index at = chunks * index / tasks; at < chunks * (index + 1) / tasks; ++at) {
        const Index row = at / across * height;
        run({row, std::min(height, rows - row), at % across * columns, columns}, lanes, memory.get(), slot_bytes);
      }
    };
    tasks == 1 ? task(0) : parallel(tasks, task);
  }

 private:
  // Whether it is a cast between floating types, to the nearest value.
  bool only_rounds(const Instruction& step) const {
    return step.op->simd == Simd::convert && among(registers_[step.inputs[0]].item, kFloats) &&
           among(registers_[step.results[0]].item, kFloats) &&
           static_cast<Rounding>(step.options.rounding) <= Rounding::nearest_even && step.options.saturates == 0;
  }

  void add(const Instruction& instruction) {
    const bool reduces = instruction.op->kind == Kind::reduce;
    const int made = instruction.results[0];
    // A wider type holds the very same lanes.
    if (only_rounds(instruction) && registers_[made].item == DType::float32 && registers_[made].data == nullptr) {
      synonyms_[synonym_count_++] = {made, value_of(instruction.inputs[0])};
      return;
    }
    const Index width = registers_[reduces ? instruction.inputs[0] : instruction.results[0]].sizes.last();
    Step& step = steps_[step_count_];
    step.instruction = &instruction;
    step.only_rounds = only_rounds(instruction);
    for (std::size_t at = 0; at < step.inputs.size(); ++at) {
      step.inputs[at] = value_of(instruction.inputs[std::min(at, instruction.inputs.size() - 1)]);
    }
    step.result = value_of(instruction.results[0]);
    reduces_ |= reduces;
    width_ = std::max(width_, width);
    ++step_count_;
  }

  int value_of(int id) {
    int at = 0;
    while (at < value_count_ && values_[at].id != id) ++at;
    for (const auto& [synonym, value] : std::span(synonyms_.data(), synonym_count_)) at = synonym == id ? value : at;
    Value& value = values_[at];
    if (at == value_count_) {
      ++value_count_;
      const Array& array = registers_[id];
      value = {&array, id, array.sizes.last(), program_.registers[id].shape.last() != 1, true, 0, false, step_count_};
      find_rows(value);
      value.in_place = array.data != nullptr && array.item == DType::float32 && value.regular &&
                       (array.last_stride() == 1 || value.width == 1);
    }
    value.last_step = step_count_;
    return at;
  }

  // Along an axis of the domain.
  Index stride(const Array& array, int axis) const {
    const int own = axis - (domain_.rank - array.sizes.rank);
    return own < 0 || array.sizes[own] == 1 ? 0 : array.strides[own];
  }

  void find_rows(Value& value) const {
    Index inner = 1;
    for (int axis = domain_.rank - 2; axis >= 0; inner *= domain_[axis--]) {
      if (domain_[axis] == 1) continue;
      if (inner == 1) value.row = stride(*value.array, axis);
      value.regular &= stride(*value.array, axis) == value.row * inner;
    }
  }

  void assign_slots() {
    std::array<int, kMostValues> busy_until;
    for (Value& value : std::span(values_.data(), value_count_)) {
      if (value.in_place) continue;
      value.slot = 0;
      while (value.slot < slots_ && busy_until[value.slot] >= value.first_step) ++value.slot;
      slots_ = std::max(slots_, value.slot + 1);
      busy_until[value.slot] = value.last_step;
    }
  }

  char* address(const Value& value, Index row, const Chunk& chunk) const {
    Index offset = value.regular ? row * value.row : 0;
    for (int axis = domain_.rank - 2; !value.regular && axis >= 0; row /= domain_[axis--]) {
      offset += row % domain_[axis] * stride(*value.array, axis);
    }
    if (value.wide) offset += chunk.column * value.array->last_stride();
    return value.array->data + offset * item_bytes(value.array->item);
  }

  // Between memory and a slot.
  void transfer(const Value& value, const Lane& lane, const Chunk& chunk, bool storing) const {
    const Array& array = *value.array;
    const Index width = chunk.width(value);
    const Index step = width == 1 ? 1 : array.last_stride();
    const bool whole = value.regular && value.row == width && lane.row == width && step == 1;
    for (Index row = 0; width > 0 && row < (whole || lane.row == 0 ? 1 : chunk.rows); ++row) {
      char* lanes = static_cast<char*>(lane.data) + row * lane.row * lane_bytes(array.item);
      char* memory = address(value, chunk.row + row, chunk);
      const Index count = whole ? chunk.rows * width : width;
      storing ? narrow(lanes, count, memory, array.item) : widen(memory, array.item, step, count, lanes);
    }
  }

  // The steps take turns, so without this the memory would idle while a slow one computes.
  std::array<Ahead, 2> ahead_of(const Chunk& chunk) const {
    const auto at = [&](const Value& value, Index chunks) {
      const Array& array = *value.array;
      const bool streams = value.regular && value.row == width_ && array.data != nullptr && array.last_stride() == 1;
      const Index first = chunk.row * width_ + chunk.column + chunks * chunk.rows * chunk.columns;
      if (!streams || first + chunk.rows * chunk.columns > array.sizes.elements()) return Ahead();
      return Ahead{array.data + first * item_bytes(array.item), item_bytes(array.item)};
    };
    return {at(values_[0], 1), at(values_[value_count_ - 1], 0)};
  }

  void run(const Chunk& chunk, std::span<Lane> lanes, char* slots, Index slot_bytes) const {
    int ready = 0;
    for (const Step& step : std::span(steps_.data(), step_count_)) {
      for (; ready <= step.result; ++ready) {
        const Value& value = values_[ready];
        const Index each = value.wide ? 1 : 0;
        const bool repeats = ready != step.result && value.regular && value.row == 0;
        lanes[ready] = value.in_place ? Lane{address(value, chunk.row, chunk), value.row, each}
                                      : Lane{slots + value.slot * slot_bytes, repeats ? 0 : chunk.width(value), each};
        if (ready != step.result && !value.in_place) transfer(value, lanes[ready], chunk, false);
      }
      const Value& result = values_[step.result];
      if (chunk.width(result) == 0) continue;
      // Storing rounds too.
      const bool only_stored = result.last_step == result.first_step && among(result.array->item, kFloats);
      if (only_stored && step.only_rounds && result.array->data != nullptr && !values_[step.inputs[0]].in_place &&
          lanes[step.inputs[0]].row != 0) {
        transfer(result, lanes[step.inputs[0]], chunk, true);
        continue;
      }
      apply(step, {lanes[step.result],
                   {lanes[step.inputs[0]], lanes[step.inputs[1]], lanes[step.inputs[2]]},
                   chunk.rows,
                   chunk.width(result),
                   is_slow(step.instruction->op->simd) ? ahead_of(chunk) : std::array<Ahead, 2>()});
      if (result.in_place) continue;
      if (!only_stored) settle(lanes[step.result].data, chunk.rows * chunk.width(result), result.array->item);
      if (result.array->data != nullptr) transfer(result, lanes[step.result], chunk, true);
    }
  }

  void apply(const Step& step, Rowwise p) const {
    const Op& op = *step.instruction->op;
    const DType from = registers_[step.instruction->inputs[0]].item;
    const DType to = values_[step.result].array->item;
    if (op.kind == Kind::reduce) {
      p.columns = values_[step.inputs[0]].width;
      return simd().fold(op.simd, p);
    }
    flatten(p);
    if (op.simd != Simd::convert) return map_lanes(op, from, to, p);
    const auto& options = step.instruction->options;
    // A value that repeats down the rows has no step once they are flat.
    const Index run = p.inputs[0].step == 0 ? 1 : p.columns;
    for (Index row = 0; row < p.rows; ++row) {
      for (Index column = 0; column < p.columns; column += run) {
        convert(static_cast<char*>(p.inputs[0].data) + row * p.inputs[0].row * lane_bytes(from), from,
                static_cast<char*>(p.result.data) + (row * p.result.row + column) * lane_bytes(to), to, run,
                static_cast<Rounding>(options.rounding), options.saturates != 0);
      }
    }
  }

  const Program& program_;
  std::span<const Array> registers_;
  Dims domain_;  // but for its last axis
  Index width_ = 1;
  bool reduces_ = false;
  std::array<Step, kLongestChain> steps_;
  std::array<Value, kMostValues> values_;
  struct Synonym {
    int id;
    int value;
  };
  std::array<Synonym, kLongestChain> synonyms_;
  int synonym_count_ = 0;
  int step_count_ = 0;
  int value_count_ = 0;
  int slots_ = 0;
};

}  // namespace

bool is_rowwise(const Program& program, const Instruction& instruction) {
  if (instruction.op->kind != Kind::reduce) return instruction.op->kind == Kind::elementwise;
  const Register& input = program.registers[instruction.inputs[0]];
  return among(input.item, kFloats) && instruction.options.axis == input.shape.rank - 1;
}

void run_chain(const Program& program, std::span<const Instruction> steps, std::span<const Array> registers,
               Parallel parallel) {
  Chain(program, steps, registers).run(parallel);
}

}  // namespace foothill::tile
