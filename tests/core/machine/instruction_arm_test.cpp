#include "machine/instruction_arm.h"

#include <gtest/gtest.h>

#include <vector>

namespace foothill::arm {
namespace {

constexpr bool kReads = false;
constexpr bool kWrites = true;

struct Case {
  const char* assembly;
  std::uint32_t code;   // as GNU as encodes it
  std::int64_t offset;  // from x0
  std::int64_t bytes;
  bool writes;
  bool runs_alone = true;
};

TEST(ArmInstruction, ReachesWhatItsOperandCovers) {
  constexpr Address kBase = 0x10000;
  std::array<std::uint8_t, 64> predicates{};  // for vectors of 32 bytes
  predicates[4] = 0x10;                       // p1 has the bits of bytes 4 and 8
  predicates[5] = 0x01;
  Registers registers{{kBase, 3, 0, 0xFFFFFFFE, 0x700000005, kBase + 9}, predicates};
  registers.general[31] = kBase;
  const std::vector<Case> cases{
      {"ldr x2, [x0, 16]", 0xF9400802, 16, 8, kReads},
      {"strb w2, [x0, 3]", 0x39000C02, 3, 1, kWrites},
      {"ldrsw x2, [x0, 8]", 0xB9800802, 8, 4, kReads},
      {"ldursh w2, [x0, -6]", 0x78DFA002, -6, 2, kReads},
      {"str q0, [x0, 32]", 0x3D800800, 32, 16, kWrites},
      {"ldr q0, [x0], 16", 0x3CC10400, 0, 16, kReads},
      {"str d0, [x0, -8]!", 0xFC1F8C00, -8, 8, kWrites},
      {"ldr s0, [x0, x1, lsl 2]", 0xBC617800, 12, 4, kReads},
      {"str x2, [x0, w3, sxtw 3]", 0xF823D802, -16, 8, kWrites},
      {"ldrh w2, [x0, w4, uxtw]", 0x78644802, 5, 2, kReads},
      {"ldr x2, [sp, 8]", 0xF94007E2, 8, 8, kReads},
      {"ldp q0, q1, [x0, 64]", 0xAD420400, 64, 32, kReads},
      {"stp w2, w3, [x0, -8]", 0x293F0C02, -8, 8, kWrites},
      {"stp x2, x3, [x0], 16", 0xA8810C02, 0, 16, kWrites},
      {"ldpsw x2, x3, [x0, 8]", 0x69410C02, 8, 8, kReads},
      {"stnp d0, d1, [x0, 16]", 0x6C010400, 16, 16, kWrites},
      {"ld1 {v0.16b}, [x0]", 0x4C407000, 0, 16, kReads},
      {"st1 {v0.2s-v2.2s}, [x0], 24", 0x0C9F6800, 0, 24, kWrites},
      {"ld4 {v0.4s-v3.4s}, [x0]", 0x4C400800, 0, 64, kReads},
      {"ld1 {v0.d}[1], [x0]", 0x4D408400, 0, 8, kReads},
      {"st3 {v0.s-v2.s}[1], [x0]", 0x0D00B000, 0, 12, kWrites},
      {"ld2r {v0.8h, v1.8h}, [x0]", 0x4D60C400, 0, 4, kReads},
      {"ldar w2, [x0]", 0x88DFFC02, 0, 4, kReads},
      {"stlrb w2, [x0]", 0x089FFC02, 0, 1, kWrites},
      {"ldapr x2, [x0]", 0xF8BFC002, 0, 8, kReads},
      {"stlur w2, [x0, -4]", 0x991FC002, -4, 4, kWrites},
      {"ldaddal w2, w3, [x0]", 0xB8E20003, 0, 4, kWrites},
      {"casa x2, x3, [x0]", 0xC8E27C03, 0, 8, kWrites},
      {"caspa x2, x3, x4, x5, [x0]", 0x48627C04, 0, 16, kWrites},
      {"ldxr x2, [x0]", 0xC85F7C02, 0, 8, kReads, false},
      {"stxp w1, x2, x3, [x0]", 0xC8210C02, 0, 16, kWrites, false},
      {"dc zva, x5", 0xD50B7425, 0, 64, kWrites},
      {"ld1b z0.b, p1/z, [x0]", 0xA400A400, 4, 5, kReads},
      {"st1w z0.s, p1, [x0, 1, mul vl]", 0xE541E400, 36, 8, kWrites},
      {"ld1sh z0.s, p1/z, [x0, x1, lsl 1]", 0xA5214400, 8, 4, kReads},
      {"st1d z0.d, p1, [x0, x1, lsl 3]", 0xE5E14400, 32, 8, kWrites},
      {"st1w z0.s, p1, [x0, z1.s, uxtw]", 0xE5418400, 0, 1, kWrites},
      {"ld1w z0.s, p1/z, [x0, z1.s, uxtw]", 0x85014400, 0, 1, kReads},
  };
  for (const Case& each : cases) {
    const Reach reach = reach_of(each.code, registers, kBase + each.offset);
    EXPECT_EQ(reach.bytes, Footprint(kBase + each.offset, each.bytes)) << each.assembly;
    EXPECT_EQ(reach.writes, each.writes) << each.assembly;
    EXPECT_EQ(reach.runs_alone, each.runs_alone) << each.assembly;
  }
  // Where the decoded address is not the one that faulted, nothing is assumed.
  EXPECT_EQ(reach_of(cases[0].code, registers, kBase + 64).bytes, Footprint(kBase + 64, 1));
  EXPECT_FALSE(reach_of(0, registers, kBase).runs_alone);
}

}  // namespace
}  // namespace foothill::arm
