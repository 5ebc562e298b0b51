#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launch/dtype.h"
#include "launch/footprint.h"
#include "launch/measures.h"
#include "launch/residue.h"
#include "launch/shape.h"
#include "launch/site.h"
#include "launch/stream.h"
#include "launch/traffic.h"

namespace foothill {

struct OpRow;

struct Op {
  std::uint32_t id = 0;                // dense, so that readers can keep a table by operator
  std::string name;                    // "aten::add_.Tensor"
  std::string schema;                  // for people
  std::vector<std::string> arguments;  // names, by position
  const OpRow* row = nullptr;
};

// The name that tables go by: "add" for "aten::add_.Tensor" and for "aten::add.out".
std::string_view base_name(std::string_view name);

// Whether `base` is one of the space-separated `names`, of which any may end in '*'.
bool listed(std::string_view names, std::string_view base);

// How a tensor lies in its block, in the vendor's numbers. With `base` it is as PyTorch sees it.
enum class Format : std::int8_t {
  base = -1,
  nchw = 0,
  nhwc = 1,
  nd = 2,
  nc1hwc0 = 3,
  fractal_z = 4,
  nc1hwc0_c04 = 12,
  hwcn = 16,
  ndhwc = 27,
  fractal_nz = 29,
  ncdhw = 30,
  ndc1hwc0 = 32,
  fractal_z_3d = 33,
  nc = 35,
  ncl = 47,
  fractal_nz_c0_16 = 50,
  fractal_nz_c0_32 = 51,
  fractal_nz_c0_2 = 52,
  fractal_nz_c0_4 = 53,
  fractal_nz_c0_8 = 54,
};

// As the vendor's profiler spells it.
std::string_view name(Format format);

// One life of a block of memory. Two lives of the same block differ in id.
struct Allocation {
  std::uint64_t id = 0;
  Address start = 0;
  Stream stream;
  Site site = kNoSite;
  bool in_graph = false;  // made during a capture, in the graph's own pool
  Format format = Format::base;
};

enum class Use : std::uint8_t { read, write, update };

enum class Place : std::uint8_t { device, pinned, host };

// The position of an operand that the operator returns, or that no argument is behind.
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
  // Where it is not contiguous, broadcasting apart: how many elements at a time lie in order.
  std::int64_t run = 0;
  // Where set, the bytes touched are `footprint` shifted by each of these.
  Picks picks;
  Allocation allocation;

  bool writes() const { return use != Use::read; }
  Format format() const { return allocation.format; }
};

// A scalar argument. A list of integers is given as their product, a list of flags as a bit mask.
struct Attribute {
  int position = 0;
  double value = 0;
};

// Where a launch runs, if not on the AI cores.
enum class Detour : std::uint8_t {
  none,
  ai_cpu,
  in_kernel,  // through the host's CPU
  fallback,   // likewise, for want of a kernel, which the program may forbid
};

// The part of training that a launch belongs to. What is recomputed belongs to the backward pass.
enum class Pass : std::uint8_t { none, forward, backward };

struct Launch {
  const Op* op = nullptr;
  Stream stream;
  Site site = kNoSite;
  Site replay_site = kNoSite;  // set where a graph replays the launch; `site` is then where it was captured
  bool backward = false;       // if so, `site` is that of the forward operator
  Pass pass = Pass::none;
  bool allows_hf32 = false;  // in a matmul
  Detour detour = Detour::none;
  std::vector<Operand> operands;
  std::vector<Attribute> attributes;
  // Where set, these are the bytes that it really touched, and its operands say only what it was given.
  std::optional<std::vector<Operand>> touched;
  Measures measures;
  Traffic traffic;  // any launch may have some, as a matmul does that is fused with a collective
  std::shared_ptr<const Residue> residue;

  const std::vector<Operand>& accesses() const { return touched ? *touched : operands; }
  // The first operand passed as the named argument, or null.
  const Operand* operand(std::string_view argument) const;
  // The first operand that is written, or null.
  const Operand* output() const;
  double attribute(std::string_view argument, double otherwise = 0) const;
};

}  // namespace foothill
