#include "machine/recorder.h"

#include <cstdio>
#include <fstream>

#include "machine/json.h"

namespace foothill {
namespace {

using namespace std::chrono_literals;

// Pauses tell whether a parent worked while its child ran. No child is over in less than this.
constexpr auto kShortestPause = 10ms;
constexpr int kMostPauses = 10'000;
// How many times as long as the last save took must pass before the next.
constexpr int kPatienceWhenBusy = 100;
constexpr int kPatienceWhenIdle = 20;

template <typename Fill>
bool replace(const std::string& path, Fill fill) {
  const std::string draft = path + ".draft";
  std::ofstream file(draft, std::ios::binary);
  fill(file);
  file.close();
  if (file.good() && std::rename(draft.c_str(), path.c_str()) == 0) return true;
  std::remove(draft.c_str());
  return false;
}

}  // namespace

void Recorder::check(bool is_written) const {
  if (!is_written) std::remove(files_.token.c_str());
}

// The file is not kept open: a program may close every descriptor, and get the same number for a file of its own.
void Recorder::log(const std::string& line) const {
  std::ofstream file(files_.stem + ".log", std::ios::app);
  file << line + '\n';
  file.close();
  check(file.good());
}

void Recorder::log(std::string_view event, Clock::time_point now) const {
  const auto nanoseconds = [](Clock::time_point time) { return time.time_since_epoch() / 1ns; };
  Json json;
  json.object([&] {
    json.key("event").value(event);
    json.key("at").value(nanoseconds(now));
    json.key("last_launch").value(nanoseconds(last_launch_));
  });
  log(json.take());
}

void Recorder::begin(const Machine& machine) {
  if (std::exchange(has_begun_, true)) return;
  save(machine, false);
  is_saved_ = false;
  log(files_.first_line);
}

void Recorder::save(const Machine& machine, bool with_journal) {
  const Clock::time_point start = Clock::now();
  const std::string journal = files_.stem + ".journal";
  std::remove(journal.c_str());
  check(replace(files_.stem + ".json", [&](std::ostream& file) { file << record_of(machine, files_.with_trace); }));
  // The record is of use without it.
  if (with_journal && files_.with_trace)
    replace(journal, [&](std::ostream& file) { write(file, machine.streams.trace.journal()); });
  is_saved_ = true;
  has_journal_ = with_journal;
  last_save_ = Clock::now();
  saving_time_ = last_save_ - start;
}

void Recorder::update(const Machine& machine) {
  const std::int64_t launches = machine.streams.timeline.launches();
  if (launches != launches_ && !has_ended_) {
    launches_ = launches;
    begin(machine);
    const Clock::time_point now = Clock::now();
    const bool has_paused = now - last_launch_ > kShortestPause && pauses_++ < kMostPauses;
    if (std::exchange(is_saved_, false) || has_paused) log("launched", now);
    last_launch_ = now;
  }
  if (logged_.is_all_of(machine)) return;
  begin(machine);
  log(findings_since(logged_, machine));
}

void Recorder::tick(const Machine& machine) {
  const bool is_idle = std::exchange(launches_at_tick_, launches_) == launches_;
  if (!has_begun_ || has_ended_ || (is_saved_ && (has_journal_ || !is_idle))) return;
  if (Clock::now() - last_save_ < saving_time_ * (is_idle ? kPatienceWhenIdle : kPatienceWhenBusy)) return;
  save(machine, is_idle);
  log("saved", last_save_);
}

void Recorder::end(const Machine& machine) {
  if (!has_begun_ && !is_used(machine)) return;
  begin(machine);
  save(machine, true);
  log("ended", last_save_);
  has_ended_ = true;
}

}  // namespace foothill
