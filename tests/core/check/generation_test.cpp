#include "ops/table.h"
#include "rig.h"

namespace foothill {
namespace {

const Generation kInvented{.name = "Z9", .cube_rates = {{{kAnyDType, CubeRate::Peak::bf16, 0.25}}}};

Chip invented() {
  Chip chip = chips().at(2);
  chip.generation = &kInvented;
  return chip;
}

TEST(Generation, GeneralRulesFireOnAnInventedOne) {
  Machine machine(settings_for_tests(invented()));
  std::vector<std::string_view> general;
  for (const Rule& each : rules()) {
    if (each.generations.empty()) general.push_back(each.id);
    try {
      machine.note(each, "aten::add", kNoSite);
    } catch (const Refused&) {
      EXPECT_EQ(each.effect, Effect::refused);
    }
  }
  EXPECT_EQ(kinds_found(machine), general);
  EXPECT_GT(general.size(), 40);
  EXPECT_LT(general.size(), rules().size());
}

TEST(Generation, AnOperatorsLimitsHoldEverywhereUnlessTheyNameSome) {
  Launch in_float64;
  in_float64.operands.emplace_back().dtype = DType::float64;
  EXPECT_TRUE(checks_for(row_of("aten::addmv"), invented()).at(0).fails(in_float64));
  EXPECT_EQ(checks_for(row_of("aten::heaviside"), chips().front()).at(0).rule, &rule("unlisted-operator"));
  EXPECT_TRUE(checks_for(row_of("aten::heaviside"), chips().back()).empty());
  EXPECT_TRUE(checks_for(row_of("aten::heaviside"), invented()).empty());
}

TEST(Generation, ItsFiguresReachThePrice) {
  const Work work = matmul_work({1, 8192, 8192, 8192}, DType::bfloat16);
  EXPECT_NEAR(CostModel(invented()).price(work).cube / CostModel(chips().at(2)).price(work).cube, 4, 0.5);
}

}  // namespace
}  // namespace foothill
