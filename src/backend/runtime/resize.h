#pragma once

#include <c10/core/Storage.h>

#include <cstdint>

namespace foothill {

// Moves the storage to a new block and frees the old one. Resizing to 0 is a plain free.
void resize_storage(const c10::Storage& storage, std::int64_t bytes);

}  // namespace foothill
