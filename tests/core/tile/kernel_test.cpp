#include "tile/kernel.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <set>

#include "tile/ir/print.h"
#include "tile/ir/rules.h"

namespace foothill::tile {
namespace {

void in_turn(std::int64_t count, const std::function<void(std::int64_t)>& task) {
  for (std::int64_t index = 0; index < count; ++index) task(index);
}

Dims matrix(Index rows, Index columns) { return {{rows, columns}, 2}; }

// A kernel and its arguments, which are float32 matrices of exactly their size.
struct Rig {
  Rig() {
    program.lines.push_back({"kernel.py", 7});
    program.settings.push_back({.vector = {8, 16}, .cube = CubeTile{16, 16, 16, 16, 16, 16, 16}});
  }

  int parameter(Index rows, Index columns) {
    program.registers.push_back({DType::float32, matrix(rows, columns), text("p", program.parameters)});
    for (float& value : values.emplace_back(rows * columns))
      value = std::uniform_real_distribution<float>(-1, 1)(random);
    return program.parameters++;
  }
  int scalar(Index value, Form form = Form::constant) {
    program.expressions.push_back({form, value});
    return static_cast<int>(program.expressions.size()) - 1;
  }
  int emit(std::string_view op, Instruction instruction, Dims shape = {}) {
    instruction.op = &op_named(op);
    const Instruction& added = append(program, block, std::move(instruction), {DType::float32, shape});
    return added.results.empty() ? -1 : added.results[0];
  }
  // `body` is given the index.
  void loop(Index stop, Index step, const std::function<void(int)>& body) {
    const int variable = program.variables++;
    const int inner = static_cast<int>(program.blocks.size());
    program.blocks.emplace_back();
    const int outer = std::exchange(block, inner);
    body(scalar(variable, Form::variable));
    block = outer;
    emit("loop", {.scalars = {scalar(0), scalar(stop), scalar(step)},
                  .options = {.unrolls = {1}},
                  .variable = variable,
                  .blocks = {inner}});
  }
  Kernel::Prediction launch(Kernel& kernel) {
    std::vector<Argument> arguments;
    arguments.reserve(values.size());
    for (int id = 0; id < program.parameters; ++id)
      arguments.push_back({values[id].data(), program.registers[id].shape});
    return kernel.launch(arguments, {in_turn, 2}, {}, true);
  }
  Kernel compile(bool with_values = true) const { return {program, {}, CostModel(chips().at(2)), with_values}; }

  Program program{.name = "kernel"};
  int block = 0;
  std::vector<std::vector<float>> values;
  std::mt19937 random{1};  // NOLINT(cert-msc51-cpp,cert-msc32-c)
};

std::set<Index> elements_touched(const Kernel::Prediction& prediction, int argument, bool writes) {
  std::set<Index> found;
  for (const Touch& touch : prediction.touches) {
    if (touch.argument != argument || touch.writes != writes) continue;
    for (const Index offset : *touch.offsets) {
      for (Index byte = 0; byte < touch.bytes; byte += 4) found.insert((offset + byte) / 4);
    }
  }
  return found;
}

TEST(TileKernel, ASoftmaxInBlocksIsRightUpToARaggedEnd) {
  for (const auto& [rows, columns] : {std::pair<Index, Index>{1, 1}, {8, 16}, {21, 37}, {70, 130}}) {
    Rig rig;
    const int in = rig.parameter(rows, columns);
    const int out = rig.parameter(rows, columns);
    rig.loop(rows, 8, [&, width = columns](int row) {
      const int block = rig.emit("view", {.inputs = {in}, .scalars = {row, rig.scalar(0)}}, matrix(8, width));
      const Options along_rows{.axis = 1};
      const int peak = rig.emit("amax", {.inputs = {block}, .options = along_rows});
      const int powers = rig.emit("exp", {.inputs = {rig.emit("sub", {.inputs = {block, peak}})}});
      const int total = rig.emit("sum", {.inputs = {powers}, .options = along_rows});
      rig.emit("assemble",
               {.inputs = {out, rig.emit("div", {.inputs = {powers, total}})}, .scalars = {row, rig.scalar(0)}});
    });
    Kernel kernel = rig.compile();
    const Kernel::Prediction prediction = rig.launch(kernel);
    for (Index row = 0; row < rows; ++row) {
      double total = 0;
      for (Index at = row * columns; at < (row + 1) * columns; ++at) total += std::exp(rig.values[in][at]);
      for (Index at = row * columns; at < (row + 1) * columns; ++at)
        ASSERT_NEAR(rig.values[out][at], std::exp(rig.values[in][at]) / total, 1e-6);
    }
    EXPECT_GE(prediction.summary.tasks, ceil_div(rows, 8));
    EXPECT_EQ(kernel.replay(true).schedule.summary.seconds, prediction.summary.seconds);
    Kernel without_values = rig.compile(false);
    EXPECT_EQ(rig.launch(without_values).seconds(), prediction.seconds());
  }
}

TEST(TileKernel, AProductIsRightAndCountsItsWork) {
  constexpr Index kRows = 19;
  constexpr Index kDepth = 40;
  constexpr Index kColumns = 33;
  Rig rig;
  const int left = rig.parameter(kRows, kDepth);
  const int right = rig.parameter(kColumns, kDepth);
  const int out = rig.parameter(kRows, kColumns);
  rig.emit("move",
           {.inputs = {out, rig.emit("matmul", {.inputs = {left, right}, .options = {.transposes_right = 1}})}});
  Kernel kernel = rig.compile();
  EXPECT_EQ(rig.launch(kernel).summary.cube_flops, 2 * kRows * kDepth * kColumns);
  each_index(matrix(kRows, kColumns), [&](const Dims& at) {
    double sum = 0;
    for (Index k = 0; k < kDepth; ++k)
      sum += rig.values[left][at[0] * kDepth + k] * rig.values[right][at[1] * kDepth + k];
    EXPECT_NEAR(rig.values[out][at[0] * kColumns + at[1]], sum, 1e-4);
  });
  EXPECT_NE(print(kernel.program()).find("transposes_right=1"), std::string::npos);
}

TEST(TileKernel, ItTouchesExactlyTheElementsThatItChanges) {
  Rig dice;
  const auto below = [&](Index limit) { return static_cast<Index>(dice.random() % limit); };
  for (int round = 0; round < 100; ++round) {
    Rig rig;
    const int in = rig.parameter(12, 24);
    const int out = rig.parameter(12, 24);
    const Dims size = matrix(1 + below(6), 1 + below(12));
    const int part = rig.emit("view", {.inputs = {in}, .scalars = {rig.scalar(below(7)), rig.scalar(below(13))}}, size);
    rig.emit("assemble", {.inputs = {out, rig.emit("exp", {.inputs = {part}})},
                          .scalars = {rig.scalar(below(7)), rig.scalar(below(13))}});
    const std::vector<float> before = rig.values[out];
    Kernel kernel = rig.compile();
    const Kernel::Prediction prediction = rig.launch(kernel);
    std::set<Index> changed;
    for (Index at = 0; at < std::ssize(before); ++at) {
      if (before[at] != rig.values[out][at]) changed.insert(at);
    }
    ASSERT_EQ(elements_touched(prediction, out, true), changed);
    ASSERT_EQ(elements_touched(prediction, in, false).size(), size.elements());
  }
}

TEST(TileKernel, AMistakeHasItsCodeAndLine) {
  Rig rig;
  const int left = rig.parameter(4, 5);
  const int right = rig.parameter(6, 7);
  try {
    rig.emit("matmul", {.inputs = {left, right}});
    ADD_FAILURE() << "the shapes do not agree";
  } catch (const Mistake& mistake) {
    EXPECT_EQ(mistake.code, kBadMatmul);
    EXPECT_EQ(mistake.line.number, 7);
  }
}

}  // namespace
}  // namespace foothill::tile
