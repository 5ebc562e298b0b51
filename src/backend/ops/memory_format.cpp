#include "backend/ops/memory_format.h"

#include "backend/dispatch/describe.h"
#include "backend/runtime/site.h"

namespace foothill {

void vet_memory_format(std::string_view op, const at::Tensor& source, std::optional<at::MemoryFormat> format) {
  if (format != at::MemoryFormat::ChannelsLast && format != at::MemoryFormat::ChannelsLast3d) return;
  if (in_backward() || (source.defined() && source.suggest_memory_format() == format)) return;
  note_rule("channels-last", op);
}

}  // namespace foothill
