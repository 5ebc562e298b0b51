#pragma once

#include "kernels/kernels.h"
#include "tile/ir/mistake.h"
#include "tile/ir/ops.h"
#include "tile/run/array.h"

namespace foothill::tile {

class Findings;

// One run of an instruction. A kernel trusts only the sizes of its arrays, never a static shape.
struct Call : Sizes {
  std::span<Array* const> arrays;
  Dims extents;  // of the result
  Findings& findings;
  Parallel parallel;
  // The first may already have memory: the place where the next instruction would store it.
  std::array<Array, 2> results;
  // The arrays are the marks of undefined data, which move as the values did.
  bool on_marks = false;

  Array& operator[](Index input) const { return *arrays[input]; }
  DType result_item() const { return program.registers[instruction.results[0]].item; }
  [[noreturn]] void fail(std::string_view code, const std::string& message) const {
    reject(program, instruction.line, code, text('[', instruction.op->name, "] ", message));
  }
};

void in_turn(std::int64_t count, const std::function<void(std::int64_t)>& task);

namespace compute {

// layout.cpp
void bind(Call& call);
void view(Call& call);
void reshape(Call& call);
void reinterpret(Call& call);
void permute(Call& call);
void expand(Call& call);
void concat(Call& call);
void pad(Call& call);
void triangle(Call& call);

// generate.cpp
void constant(Call& call);
void arange(Call& call);
void one_hot(Call& call);
void random(Call& call);

// lines.cpp
void reduce(Call& call);
void scan(Call& call);
void rank(Call& call);

// cube.cpp
void matmul(Call& call);
void convolve(Call& call);

// indexed.cpp
void gather(Call& call);
void select(Call& call);
void gather_pages(Call& call);
void scatter(Call& call);
void scatter_rows(Call& call);
void index_add(Call& call);
void index_put(Call& call);

// store.cpp
void assemble(Call& call);
void replace(Call& call);

}  // namespace compute

// to = to + from, or with `multiply` their product. The sizes are equal.
void accumulate(const Array& from, const Array& to, bool multiply = false);

}  // namespace foothill::tile
