#pragma once

#include <string>

#include "machine/machine.h"

// What a machine has seen, as JSON for the Python side. It passes between processes of one
// installation and is never kept, so it has no version. It is written here, not in Python, so that
// it can still be written when a signal kills the program.
namespace foothill {

std::string record_of(const Machine& machine, bool with_trace);
bool is_used(const Machine& machine);

// How many findings have been written so far, and of the frames that they refer to.
struct Written {
  std::size_t findings = 0;
  std::size_t frames = 0;
  bool has_lapsed = false;

  bool is_all_of(const Machine& machine) const {
    return findings == machine.findings.all().size() && has_lapsed == machine.pinned.has_lapsed();
  }
};

// The parts of the record that tell of the other findings, which it adds to those written.
std::string findings_since(Written& written, const Machine& machine);

std::string to_json(const Tape& tape);
std::string to_json(const Race& race);
std::string to_json(const Access& access);

}  // namespace foothill
