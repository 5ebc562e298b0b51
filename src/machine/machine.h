#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <set>
#include <string>

#include "check/contents.h"
#include "check/finding.h"
#include "machine/graph.h"
#include "machine/memory.h"
#include "machine/pinned.h"

namespace foothill {

struct Settings {
  CostModel costs;  // and with it, the chip
  int devices = 8;  // that the server has; a program may see fewer
  int streams_per_device = 32;
  bool launch_blocking = false;  // the host waits for every launch
  bool skips_values = false;     // only what steers the program is computed
  bool keeps_going = false;      // after a refusal that can be computed
  bool is_sizing = false;        // under --ranks: a request that does not fit is an error finding, and is served
  bool follows_device = true;    // where its arithmetic is known to differ from the CPU's
  std::size_t trace_limit = 0;   // launches
  HeapSettings heap;
};

// A server of virtual devices: everything about them but the values. Not thread-safe; see SharedMachine.
class Machine {
 public:
  explicit Machine(Settings settings);
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;

  // The next of the device's pool of streams, which wraps round.
  Stream pooled_stream(int device, Site site);
  // A stream that no one else has, such as a process group's.
  Stream private_stream(int device, std::string label);

  void submit(const Launch& launch);
  Mark record(Stream stream);
  // Only a wait that the program itself asks for has a site.
  void wait(Stream stream, const Mark& mark, Site site = kNoSite);
  void wait(Stream stream, Stream other) { wait(stream, record(other)); }
  // Held work must have been settled before these four.
  void synchronize(const Mark& mark, Site site, bool blocks = true);
  void synchronize(Stream stream, Site site);
  void synchronize_device(int device, Site site);
  // Only a true answer orders anything.
  bool query(const Mark& mark, Site site);

  // Throws if a capture forbids the host to wait for this stream.
  void vet_blocking(Stream stream, Site site);

  // Like Memory's, but mindful of captures and of held work.
  Block& allocate(Request request);
  void free(Block& block, Site site);
  // Nothing has written the new block.
  void leave_unwritten(Block& block);
  // Like Held's, and frees what only it has kept.
  void finish(const std::shared_ptr<Hold>& hold, Time ready);

  // For a kernel that finds out as it runs which bytes it touches. They need not be those of an argument.
  void touch(Launch& launch, const Footprint& footprint, Picks picks, Use use);

  // Changes whenever a launch writes to the allocation that holds this address, through whichever view.
  std::pair<std::uint64_t, std::uint64_t> version_of(Address address);

  // Notes that the program does what the rule is about. Throws Refused if the device would.
  void note(const Rule& rule, std::string_view op, Site site, std::string detail = {});
  void note(const Finding& finding);

  // The caller keeps the graph alive, so that its kernels are never destroyed under the lock.
  void begin_capture(const std::shared_ptr<Graph>& graph, Stream origin, PoolId pool, CaptureMode mode, Site site);
  void end_capture(const Graph& graph, Stream current);
  // The capture that the stream is part of, or null.
  Capture* capture_of(Stream stream);
  void capture(const std::shared_ptr<Graph::Kernel>& kernel);
  void begin_task_group(Stream stream, Site site);
  TaskGroup end_task_group(Stream stream);
  // Gives a kernel that is to run later what keeps its memory mapped, and what tells if that is freed.
  void retain(Graph::Kernel& kernel);
  // Call before it runs.
  void prepare(const Graph::Kernel& kernel, Site replay_site);
  // Queues a launch for which the host has already paid.
  void run(const Launch& launch, Interval dispatched);
  // The stream that stands in for a graph's side stream during replays.
  Stream branch_for(Stream captured);

  const Settings settings;
  Catalog catalog;
  Outbox outbox;
  Findings findings;
  Contents contents;
  Unwritten unwritten;
  Streams streams;
  Held held;
  Memory memory;
  Pinned pinned;
  std::set<const Rule*> waived;                         // by an option that the program has set
  std::map<std::int64_t, std::set<Site>> stream_sites;  // where pooled streams were asked for, by handle
  std::map<std::int64_t, std::string> labels;           // of private streams, by handle
  int rank = 0;                                         // in its job, once it has joined one
  int ranks = 0;
  std::map<Site, std::int64_t> skipped_reads;  // by the host, of values that were never computed

 private:
  Capture& capturing(Stream stream, std::string_view call);
  static void forbid_in_capture(const Capture* capture);
  Capture* capture_of(const Mark& mark);

  std::vector<int> pooled_;                        // streams handed out, by device
  std::vector<int> private_;                       // likewise
  std::map<std::uint64_t, std::uint64_t> writes_;  // by allocation, of those whose version has been asked for
  std::list<Capture> captures_;
  std::uint64_t capture_count_ = 0;
  std::int64_t task_count_ = 0;
  std::vector<std::pair<Block*, Site>> kept_;  // freed while their streams were held
  std::map<std::int64_t, Stream> branches_;
};

}  // namespace foothill
