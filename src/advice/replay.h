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
  bool in_graph = false;         // so that the host pays nothing for it, nor for the calls before it
  std::optional<Time> duration;  // of a kernel that takes its place, and stays on the device
  std::optional<Time> dispatch;  // of that kernel
};

// Runs a journal through a fresh timeline.
class Replay {
 public:
  explicit Replay(const Journal& journal);

  // How much less everything takes with the edits. Without any, the journal ends exactly as it did.
  Progress gain(std::vector<Edit> edits);
  Time elapsed() const { return unedited_.elapsed; }

 private:
  // What held a launch back that no entry explains: polling, or another rank. It stays as it was.
  struct Delay {
    Time host{};
    Time stream{};
  };

  Progress run(std::span<const Edit> edits, bool learn);

  const Journal& journal_;
  std::vector<Delay> delays_;  // by entry
  std::vector<Time> events_;   // likewise
  Progress unedited_;
};

}  // namespace foothill
