#pragma once

#include "backend/aten.h"
#include "launch/launch.h"

// What memory holds when values are skipped. It is kept by address, so that views, graphs and the
// buffers inside a kernel need nothing of their own.
namespace foothill {

// Whether the process runs with FOOTHILL_NO_VALUES=1. Nothing else here may be used without it.
bool skips_values();

// In order: a result is no better than the worst of what it was made from.
enum class Content : std::uint8_t {
  known,     // what a run with values would have
  invented,  // present, but made from something that was skipped
  ones,      // never written, and taken to be all 1
  zeros,     // never written, and taken to be all 0
};

inline bool is_absent(Content content) { return content >= Content::ones; }

// Whether a tensor has so many elements that it is never computed.
bool is_large(const at::Tensor& tensor);

Content content_of(const at::Tensor& tensor);
void set_content(const at::Tensor& tensor, Content content);

// The tensor if it is present, else one of its shape with what it is taken to be. For CPU tensors.
at::Tensor readable(const at::Tensor& tensor);

// For a kernel that stands outside PyTorch's dispatch and has computed nothing.
void skip_writes(const Launch& launch);

// For memory that begins a new life.
void forget_contents(Address start, std::int64_t bytes);
// Forgets the buffers that this thread's kernel made for itself. They have been kept alive until now.
void forget_buffers();
// As memcpy, but only of what is present.
void move_contents(void* to, const void* from, std::int64_t bytes);

// For the report: the host has read, at this line, a value that was not computed.
void note_skipped_read(Site site);

}  // namespace foothill
