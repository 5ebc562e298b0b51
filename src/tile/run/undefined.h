#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "tile/run/compute.h"
#include "tile/run/trail.h"

// Undefined data reads as zeros and bears a mark, which follows it from element to element. It is reported only where
// it matters: in a result, an index or a run-time integer.
namespace foothill::tile {

// What one launch has to tell its user. Its threads share it.
class Findings {
 public:
  Findings(const Program& program, Trail* trail) : trail(trail), program_(program) {}

  void warn(std::string_view kind, int line, const std::string& message);
  // The mark of the undefined data that `source` makes. `describe` is called only the first time.
  std::uint8_t mark(const void* source, const std::function<std::string()>& describe, bool is_scratch = false);
  // Notes where marked data is first computed with.
  void note_use(const Array& array, int line);
  // Marked data steers the kernel as `what`, of which `array` lies at `origin`.
  void report(const Array& array, const Dims& origin, int line, const std::string& what);
  // Likewise, it is stored in an argument. That of another argument is only passed on.
  void report_store(const Array& array, const Dims& origin, int line, const Register& target);

  // What this line stored is replaced.
  void retract(int line);

  std::vector<Warning> take() { return std::move(warnings_); }
  Traces take_traces() { return std::move(traces_); }

  Trail* const trail;  // null if no one asks

 private:
  struct Origin {
    const void* source;
    std::string description;
    bool is_scratch;
    std::string first_use;
  };

  // Returns the mark, or 0 if none is the kernel's own.
  std::uint8_t warn_of_own(const Array& array, const Dims& origin, int line, const std::string& what);

  const Program& program_;
  std::mutex mutex_;
  std::vector<Origin> origins_;
  std::vector<Warning> warnings_;
  Traces traces_;
};

bool has_undefined(const Array& array);
// Whether the call's results may need marks.
bool takes_undefined(const Call& call);

// `to` takes the marks of `from`. Where `to` has size 1 it gathers a whole axis, and where `from` has, it spreads.
void merge_marks(const Array& from, const Array& to);

// A box of the array. What lies outside the array is undefined.
Array window(const Call& call, const Array& array, const Box& box);

// Marks the results of a call that has run on inputs with undefined data.
void spread_marks(Call& call);

// Warns if the device would use the invalid end of this axis.
void check_overrun(const Array& array, Index axis, int line, const Program& program, Findings& findings);

}  // namespace foothill::tile
