#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "launch/dtype.h"
#include "launch/footprint.h"
#include "launch/shape.h"
#include "launch/site.h"
#include "launch/stream.h"

namespace foothill {

struct Op {
  std::uint32_t id = 0;                // dense, so that readers can keep a table by operator
  std::string name;                    // "aten::add_.Tensor"
  std::string schema;                  // for people
  std::vector<std::string> arguments;  // names, by position
};

// The name that tables go by: "add" for "aten::add_.Tensor" and for "aten::add.out".
std::string_view base_name(std::string_view name);

// Whether `base` is one of the space-separated `names`, of which any may end in '*'.
bool listed(std::string_view names, std::string_view base);

// One life of a block of memory. Two lives of the same block differ in id.
struct Allocation {
  std::uint64_t id = 0;
  Address start = 0;
  Stream stream;
  Site site = kNoSite;
  bool in_graph = false;  // made during a capture, in the graph's own pool
};

enum class Use : std::uint8_t { read, write, update };

enum class Place : std::uint8_t { device, pinned, host };

// The position of an operand that the operator returns.
inline constexpr int kResult = -1;

// Byte offsets that an index tensor chose.
using Picks = std::shared_ptr<const std::vector<std::int64_t>>;

struct Operand {
  Operand() {}  // NOLINT(modernize-use-equals-default): with "= default", a vector would zero all 300 bytes first

  int position = kResult;
  Use use = Use::read;
  Place place = Place::device;
  DType dtype = DType::float32;
  Shape shape;
  Footprint footprint;
  // Where set, the bytes touched are `footprint` shifted by each of these.
  Picks picks;
  Allocation allocation;

  bool writes() const { return use != Use::read; }
};

// A scalar argument. A list of integers is given as their product, a list of flags as a bit mask.
struct Attribute {
  int position = 0;
  double value = 0;
};

struct Launch {
  const Op* op = nullptr;
  Stream stream;
  Site site = kNoSite;
  Site replay_site = kNoSite;  // set where a graph replays the launch; `site` is then where it was captured
  bool backward = false;       // if so, `site` is that of the forward operator
  std::vector<Operand> operands;
  std::vector<Attribute> attributes;
  // What its kernels found the work to be where shapes do not tell, as with true lengths and group sizes.
  std::vector<std::pair<std::string_view, double>> measures;

  // The first operand passed as the named argument, or null.
  const Operand* operand(std::string_view argument) const;
  // The first operand that is written, or null.
  const Operand* output() const;
  double attribute(std::string_view argument, double otherwise = 0) const;
  // The sum of those of that name.
  double measure(std::string_view name) const;
};

}  // namespace foothill
