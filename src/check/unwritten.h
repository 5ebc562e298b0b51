#pragma once

#include <cstdint>
#include <map>

#include "check/finding.h"
#include "launch/byte_map.h"
#include "launch/launch.h"

namespace foothill {

enum class Share : std::uint8_t { none, some, all };

// The bytes that nothing has written, and those that were made from them. Like Contents, it goes by address.
class Unwritten {
 public:
  bool empty() const { return marks_.empty(); }

  // New memory.
  void add(const Footprint& allocation, Site site);
  // The block's life is over, or begins.
  void forget(const Footprint& block);
  void define(const Footprint& bytes);
  // What it writes is defined from now on, but for its residue.
  void run(const Launch& launch);
  void add(const Residue& residue);

  // Of the bytes that the operand touches.
  Share share_of(const Operand& operand) const;
  Lineage lineage_of(const Operand& operand) const;
  // Those of its bytes that lie in the range, in order.
  std::vector<Residue::Run> runs_in(Address start, std::int64_t bytes) const;

 private:
  ByteMap::Marks marks_on(const Operand& operand) const;

  ByteMap marks_;
  // By the start of an allocation. The latest stands for all of its bytes with that mark.
  std::map<Address, Lineage> fresh_;
  std::map<Address, Lineage> derived_;
};

// `detail` says how the launch uses them.
Finding unwritten_use(const Lineage& lineage, const Launch& launch, std::string detail);

}  // namespace foothill
