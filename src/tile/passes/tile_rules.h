#pragma once

#include <set>

#include "tile/ir/rules.h"

// What the cores allow of a tile, on A2 and A3. The rules were found by experiment with the vendor's compiler.
namespace foothill::tile {

// The static sizes that its tiles cut up.
Dims domain_of(const Checked& c);

// An instruction under a tile setting.
struct Site : Checked {
  std::span<const Instruction> later;  // in its block
  Dims domain;

  const TileSetting& setting() const { return program.settings[instruction.setting]; }
  const Register& result() const { return program.registers[instruction.results[0]]; }
};

// The form of a tile binds all that was written; its size binds only what is computed.
enum class Stage : std::uint8_t { written, computed };

// Why a tile is refused, and one that is nearer to being accepted.
template <typename Tile>
struct Fault {
  std::string_view code;
  std::string problem;
  Tile better;
};

// A tile that has no fault at any of the sites, if mending one fault after another leads to it.
template <typename Tile, typename Find>
std::optional<Tile> mended(Tile tile, std::span<const Site> sites, const Find& find_fault) {
  constexpr int kMostMends = 200;
  int mends = 0;
  for (std::size_t at = 0, sound = 0; sound < sites.size(); at = (at + 1) % sites.size(), ++sound) {
    while (const std::optional<Fault<Tile>> fault = find_fault(sites[at], tile)) {
      if (++mends > kMostMends) return std::nullopt;
      tile = fault->better;
      sound = 0;
    }
  }
  return tile;
}

// Throws Mistake, unless the program keeps going.
void refuse(Program& program, const Site& site, std::string_view code, const std::string& message);

// The buffers that are in UB together, at the step of the instruction that needs the most.
std::vector<Index> unified_bytes(const Site& site, const Dims& tile);

void check_vector_tiles(Program& program, std::span<const Site> sites, Stage stage, const Generation& generation);
void check_cube_tiles(Program& program, std::span<const Site> sites, Stage stage, const Generation& generation);

// Both of the above, for the whole program.
void check_tiles(Program& program, Stage stage, const Generation& generation);

}  // namespace foothill::tile
