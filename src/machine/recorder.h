#pragma once

#include <chrono>
#include <string>

#include "machine/record.h"

namespace foothill {

// Keeps a machine's record on disk, so that a process which is killed outright has lost no finding.
//
// STEM.json is the record as of some moment. STEM.log has a line of JSON for each thing that has happened:
// a finding is there before the launch that made it returns. Nothing is written until the device is used.
class Recorder {
 public:
  struct Files {
    std::string stem;
    std::string first_line;
    std::string token;  // removed if a write fails, which takes no room
    bool with_trace = false;
  };

  explicit Recorder(Files files) : files_(std::move(files)) {}

  // Call whenever the machine may have changed.
  void update(const Machine& machine);
  // Call a few times a second. It saves the record as often as a small share of the time allows.
  void tick(const Machine& machine);
  // The process is ending. Findings are still logged after this.
  void end(const Machine& machine);

 private:
  using Clock = std::chrono::steady_clock;

  void begin(const Machine& machine);
  void save(const Machine& machine, bool with_journal);
  void log(const std::string& line) const;
  void log(std::string_view event, Clock::time_point now) const;
  void check(bool is_written) const;

  Files files_;
  Written logged_;
  std::int64_t launches_ = 0;
  std::int64_t launches_at_tick_ = 0;
  Clock::time_point last_launch_;
  Clock::time_point last_save_;
  Clock::duration saving_time_{};
  int pauses_ = 0;
  bool has_begun_ = false;
  bool has_ended_ = false;
  bool is_saved_ = false;  // with every launch
  bool has_journal_ = false;
};

}  // namespace foothill
