#pragma once

#include <c10/core/Storage.h>

#include "machine/memory.h"

namespace foothill {

c10::Allocator* device_allocator();
c10::Allocator* pinned_allocator();
void register_allocator();

// A request on the device's current stream, in the thread's current pool.
Request request_for(std::int64_t bytes, int device, Site site);
c10::DataPtr allocate(const Request& request);
// No more than this can be allocated, even after the cache has been emptied.
std::int64_t bytes_left(int device);
// Takes ownership of a committed block.
c10::DataPtr own(Block& block);
c10::Storage make_storage(c10::DataPtr data, std::int64_t bytes);

// Sets where this thread allocates, and returns where it did.
PoolId exchange_pool(PoolId pool);

// The allocation behind device memory, even where the storage only borrows it, as from DLPack.
Allocation allocation_of(const c10::DataPtr& data);
// For memory that the program has just been given.
void leave_unwritten(const c10::DataPtr& data);
void set_format(const c10::DataPtr& data, Format format);
void recast(const c10::DataPtr& data, Role role);
void record_stream(const c10::DataPtr& data, Stream stream);
void erase_stream(const c10::DataPtr& data, Stream stream);

}  // namespace foothill
