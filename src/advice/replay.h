#pragma once

#include <optional>
#include <vector>

#include "timeline/journal.h"

namespace foothill {

// What a change to the program does to one entry.
struct Edit {
  Journal::Index entry = 0;
  bool dropped = false;
  bool on_device = false;        // of a sync: the streams wait in the host's place
  bool in_graph = false;         // so that the host pays no dispatch for it
  std::optional<Time> duration;  // of a kernel that takes its place, and stays on the device
};

// Runs a journal through a fresh timeline.
class Replay {
 public:
  explicit Replay(const Journal& journal);

  // How much sooner the journal ends with the edits. Without any, it ends exactly as it did.
  Time gain(std::vector<Edit> edits);
  Time elapsed() const { return elapsed_; }

 private:
  // What held a launch back that no entry explains: polling, or another rank. It stays as it was.
  struct Delay {
    Time host{};
    Time stream{};
  };

  Time run(std::span<const Edit> edits, bool learn);

  const Journal& journal_;
  std::vector<Delay> delays_;  // by entry
  std::vector<Time> events_;   // likewise
  Time elapsed_;
};

}  // namespace foothill
