#include "backend/runtime/held.h"

#include <Python.h>

#include <thread>

#include "backend/runtime/device.h"

namespace foothill {
namespace {

// Another thread may yet record the event.
constexpr std::chrono::seconds kWaitForRecord{3};

[[noreturn]] void report_deadlock(Site site) {
  const Rule& deadlock = rule("stream-deadlock");
  const std::vector<Site> waits = machine()->held.give_up();
  Finding finding{&deadlock, {{"at", site}}};
  if (!waits.empty() && waits.front() != kNoSite)
    finding.places.insert(finding.places.begin(), {"waits", waits.front()});
  if (site == kNoSite && finding.places.size() > 1) finding.places = {{"at", waits.front()}};  // at the program's end
  machine()->note(finding);
  resume(machine());
  throw Refused("The host waits for a stream, but " + std::string(deadlock.reason) + ". To fix it, " +
                std::string(deadlock.remedy) + ".");
}

}  // namespace

WithoutGil::WithoutGil()
    : thread_(Py_IsInitialized() != 0 && PyGILState_Check() != 0 ? PyEval_SaveThread() : nullptr) {}

WithoutGil::~WithoutGil() {
  if (thread_ != nullptr) PyEval_RestoreThread(static_cast<PyThreadState*>(thread_));
}

bool clear_way(Stream stream) {
  if (!machine().holds_work()) return true;
  const Holds behind = machine()->held.behind(stream);
  if (behind.empty()) return true;
  const WithoutGil released;
  return settle(machine(), behind);
}

bool peek(const Holds& holds) {
  if (holds.empty()) return true;
  const WithoutGil released;
  return have_come(machine(), holds);
}

void await(const Holds& holds, Site site) {
  if (holds.empty()) return;
  const WithoutGil released;
  const auto until = std::chrono::steady_clock::now() + kWaitForRecord;
  while (!settle(machine(), holds)) {
    if (std::chrono::steady_clock::now() > until && !machine()->held.is_resuming()) report_deadlock(site);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace foothill
