#pragma once

#include "backend/aten.h"
#include "backend/runtime/inner_key.h"
#include "check/contents.h"

// What tensors hold when values are skipped.
namespace foothill {

// Nothing else here may be used without it.
bool skips_values();

// While one lives, this thread skips values, whatever the machine does, and keeps to itself what memory holds.
class Tracing {
 public:
  Tracing();
  ~Tracing();
  Tracing(const Tracing&) = delete;
  Tracing& operator=(const Tracing&) = delete;

 private:
  Contents contents_{true};
  Contents* outer_;
};

bool is_tracing();

// Whether a tensor has so many elements that it is never computed.
bool is_large(const at::Tensor& tensor);
bool is_large(const Operand& operand);

Content content_of(const at::Tensor& tensor);
Content content_of(const Operand& operand);
void set_content(const at::Tensor& tensor, Content content);

// The tensor if it is present, else one of its shape with what it is taken to be. For CPU tensors.
at::Tensor readable(const at::Tensor& tensor);

// For a kernel that stands outside PyTorch's dispatch and has computed nothing.
void skip_writes(const Launch& launch);
// For one that has computed what it touched.
void set_written(const Launch& launch, Content content);

// Forgets the buffers that this thread's kernel made for itself. They have been kept alive until now.
void forget_buffers();
// As memcpy, but only of what is present.
void move_contents(void* to, const void* from, std::int64_t bytes);

}  // namespace foothill
