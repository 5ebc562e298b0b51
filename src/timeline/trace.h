#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "timeline/digest.h"
#include "timeline/journal.h"

namespace foothill {

// The timeline: event by event up to a limit of launches, and in outline from there on.
class Trace {
 public:
  struct Range {
    std::string name;
    Interval interval;  // on the host
  };

  explicit Trace(std::size_t limit) : limit_(limit) {}

  // `timing` has the times and the figures; the rest comes from the launch.
  void add(const Launch& launch, Journal::Entry timing);
  // Returns its place in the journal, or Journal::kNone.
  Journal::Index add(const Journal::Entry& entry);
  void add(Journal::Kind kind, Stream stream, const Allocation& block);
  void add(const Range& range);
  void move(std::size_t entry, Interval run) { journal_.entries[entry].run = run; }

  std::size_t launches() const { return launches_; }
  bool cut_short() const { return cut_short_; }
  const Journal& journal() const { return journal_; }
  const std::vector<Range>& ranges() const { return ranges_; }
  // Of the launches that the journal lacks.
  const Digest<Activity>& host_outline() const { return host_outline_; }
  const PerStream<Digest<Activity>>& outlines() const { return outlines_; }

 private:
  // Whether an entry from the site fits. If not, it is counted.
  bool admit(Site site);

  std::size_t limit_;
  std::size_t launches_ = 0;
  bool cut_short_ = false;
  Journal journal_;
  std::vector<Range> ranges_;
  Digest<Activity> host_outline_;
  PerStream<Digest<Activity>> outlines_;
};

}  // namespace foothill
