#include "machine/instruction_x86.h"

#include <gtest/gtest.h>

#include <vector>

namespace foothill::x86 {
namespace {

struct Case {
  const char* assembly;
  std::vector<std::uint8_t> code;  // as GNU as encodes it
  std::int64_t offset;             // from rax
  std::int64_t bytes;
};

TEST(X86Instruction, ReachesWhatItsOperandCovers) {
  constexpr Address kBase = 0x10000;
  Registers registers;
  registers.general[0] = registers.general[13] = kBase;  // rax, r13
  registers.general[1] = registers.general[9] = 3;       // rcx, r9
  registers.masks[1] = 0b0110;
  registers.signs[2] = 0b00001110;
  const std::vector<Case> cases{
      {"mov rdx, [rax]", {0x48, 0x8B, 0x10}, 0, 8},
      {"mov edx, [rax+rcx*4+8]", {0x8B, 0x54, 0x88, 0x08}, 20, 4},
      {"add [r13+r9*8-8], dx", {0x66, 0x43, 0x01, 0x54, 0xCD, 0xF8}, 16, 2},
      {"movzx edx, byte ptr [rax+1]", {0x0F, 0xB6, 0x50, 0x01}, 1, 1},
      {"movups xmm0, [rax+0x200]", {0x0F, 0x10, 0x80, 0x00, 0x02, 0x00, 0x00}, 512, 16},
      {"addsd xmm0, [rax]", {0xF2, 0x0F, 0x58, 0x00}, 0, 8},
      {"cvtps2pd xmm0, [rax]", {0x0F, 0x5A, 0x00}, 0, 8},
      {"pmovzxbd xmm0, [rax]", {0x66, 0x0F, 0x38, 0x31, 0x00}, 0, 4},
      {"vaddps ymm0, ymm1, [rax+32]", {0xC5, 0xF4, 0x58, 0x40, 0x20}, 32, 32},
      {"vmovss xmm0, [r13]", {0xC4, 0xC1, 0x7A, 0x10, 0x45, 0x00}, 0, 4},
      {"vpaddq ymm0, ymm1, [r13+r9]", {0xC4, 0x81, 0x75, 0xD4, 0x44, 0x0D, 0x00}, 3, 32},
      {"vfmadd231sd xmm0, xmm1, [rax]", {0xC4, 0xE2, 0xF1, 0xB9, 0x00}, 0, 8},
      {"vfmadd231pd ymm0, ymm1, [rax]", {0xC4, 0xE2, 0xF5, 0xB8, 0x00}, 0, 32},
      {"vinsertf128 ymm0, ymm1, [rax], 1", {0xC4, 0xE3, 0x75, 0x18, 0x00, 0x01}, 0, 16},
      {"vpmaskmovd ymm0, ymm2, [rax]", {0xC4, 0xE2, 0x6D, 0x8C, 0x00}, 4, 12},
      {"vmaskmovpd ymm0, ymm2, [rax]", {0xC4, 0xE2, 0x6D, 0x2D, 0x00}, 0, 16},
      {"vmovdqu64 zmm16, [rax+128]", {0x62, 0xE1, 0xFE, 0x48, 0x6F, 0x40, 0x02}, 128, 64},
      {"vcvtps2pd zmm0, [rax+64]", {0x62, 0xF1, 0x7C, 0x48, 0x5A, 0x40, 0x02}, 64, 32},
      {"vmovups zmm0{k1}{z}, [rax+64]", {0x62, 0xF1, 0x7C, 0xC9, 0x10, 0x40, 0x01}, 68, 8},
      {"vmovdqu8 ymm16{k1}, [rax]", {0x62, 0xE1, 0x7F, 0x29, 0x6F, 0x00}, 1, 2},
      {"vmovdqu16 [rax]{k1}, zmm1", {0x62, 0xF1, 0xFF, 0x49, 0x7F, 0x08}, 2, 4},
      {"vaddps zmm0, zmm1, [rax]{1to16}", {0x62, 0xF1, 0x74, 0x58, 0x58, 0x00}, 0, 1},
      {"vbroadcastss ymm0, [rax]", {0xC4, 0xE2, 0x7D, 0x18, 0x00}, 0, 1},
  };
  for (const Case& each : cases) {
    const Footprint reach = reach_of(each.code.data(), registers, kBase + each.offset);
    EXPECT_EQ(reach, Footprint(kBase + each.offset, each.bytes)) << each.assembly;
  }
  // Where the decoded address is not the one that faulted, nothing is assumed.
  EXPECT_EQ(reach_of(cases[0].code.data(), registers, kBase + 64), Footprint(kBase + 64, 1));
}

}  // namespace
}  // namespace foothill::x86
