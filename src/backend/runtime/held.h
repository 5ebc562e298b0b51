#pragma once

#include "machine/issue.h"

// Where the program meets held work. Each of these may wait for other ranks, and lets go of the GIL for that.
namespace foothill {

// Whether a launch on the stream can run now. If not, it is behind an external event.
bool clear_way(Stream stream);
// Whether they are all over, or would be at once. Other ranks are given a little time.
bool peek(const Holds& holds);
// The host needs them to be over. Throws if they never will be.
void await(const Holds& holds, Site site);

class WithoutGil {
 public:
  WithoutGil();
  ~WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  void* thread_;
};

}  // namespace foothill
