#include "triton/run/request.h"

namespace foothill::triton {

void Undo::save(Address start, Index bytes) {
  runs_.emplace_back(start, bytes);
  bytes_.insert(bytes_.end(), pointer_to(start), pointer_to(start) + bytes);
}

void Undo::append(const Undo& later) {
  runs_.insert(runs_.end(), later.runs_.begin(), later.runs_.end());
  bytes_.insert(bytes_.end(), later.bytes_.begin(), later.bytes_.end());
}

void Undo::restore() const {
  const char* end = bytes_.data() + bytes_.size();
  for (auto run = runs_.rbegin(); run != runs_.rend(); ++run)
    std::copy_n(end -= run->second, run->second, pointer_to(run->first));
}

}  // namespace foothill::triton
