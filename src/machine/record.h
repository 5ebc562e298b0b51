#pragma once

#include <string>

#include "machine/machine.h"

// What a machine has seen, as JSON for the Python side. It passes between processes of one
// installation and is never kept, so it has no version. It is written here, not in Python, so that
// it can still be written when a signal kills the program.
namespace foothill {

std::string record_of(Machine& machine, bool with_trace);

// Writes the record atomically, and with the trace its journal too, at `path` + ".journal". Returns false if it could
// not.
bool save_record(Machine& machine, const std::string& path, bool with_trace);

std::string to_json(const Tape& tape);
std::string to_json(const Race& race);
std::string to_json(const Access& access);

}  // namespace foothill
