#pragma once

#include <cstdint>
#include <string_view>

#include "check/clock.h"
#include "launch/launch.h"

namespace foothill {

// One operand of one launch, as much of it as a report needs.
struct Access {
  const Op* op = nullptr;
  std::uint64_t sequence = 0;  // of the launch, among all launches
  Tick tick;
  Stream stream;
  Site site = kNoSite;
  Site replay_site = kNoSite;
  int position = kResult;
  bool backward = false;
  bool writes = false;
  Place place = Place::device;
  DType dtype = DType::float32;
  Shape shape;
  Address address = 0;
  Allocation allocation;
};

enum class RaceKind : std::uint8_t { read_after_write, write_after_read, write_after_write, memory_reuse };

std::string_view name(RaceKind kind);

// Two accesses to the same bytes, one a write, with nothing to order them.
struct Race {
  RaceKind kind = RaceKind::read_after_write;
  Access first;
  Access second;
  // Races of one episode would all be cured by the wait that cures the first of them.
  std::uint64_t episode = 0;
};

}  // namespace foothill
