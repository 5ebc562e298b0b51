#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "backend/aten.h"
#include "check/contents.h"
#include "launch/time.h"

// What a rank says of a call before any data moves.
namespace foothill {

// A line of another process's program.
struct SourceLine {
  SourceLine() = default;
  SourceLine(const std::string& path, int number);

  std::string text() const { return c10::str(file.data(), ':', line); }

  std::array<char, 512> file{};
  int line = 0;
};

struct Signature {
  static constexpr int kNone = -1;

  struct Head {
    int rank = 0;  // in the whole job
    std::array<char, 24> call{};
    DType dtype = DType::other;
    int reduction = kNone;
    int root = kNone;
    std::int64_t elements = 0;  // where every rank must have as many
    std::uint64_t layout = 0;   // a digest of the sizes and dtypes, if there are several such tensors
    SourceLine at;

    std::uint64_t server = 0;
    int device = kNone;
    Time ready{};
    Content content = Content::known;
    bool has_unwritten = false;
    SourceLine unwritten_from;
  };

  at::Tensor packed() const;
  static Signature unpacked(const at::Tensor& bytes);

  Head head;
  // Elements to and from each live rank of the group, where those may differ. Else they are 0.
  std::vector<std::int64_t> sends;
  std::vector<std::int64_t> receives;
};

struct Fault {
  std::string_view rule;
  std::string detail;
  std::optional<SourceLine> peer;
};

// Every rank finds one if any does. `all` is by live rank of the group; for a message it is this rank's, and the
// peer's.
std::optional<Fault> disagreement(const std::vector<Signature>& all, std::size_t own);
std::optional<Fault> shared_device(const std::vector<Signature>& all, std::size_t own);

}  // namespace foothill
