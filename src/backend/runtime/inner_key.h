#pragma once

#include <c10/core/impl/LocalDispatchKeySet.h>

namespace foothill {

// It brings the operators that a kernel calls to foothill, to be skipped or measured. Of the keys that PyTorch leaves
// to others, it is the one that every release has and no library takes.
inline constexpr c10::DispatchKey kInnerKey = c10::DispatchKey::TESTING_ONLY_GenericMode;

// While one lives, they come. Without values, large buffers then take only address space.
struct Intercepting {
  c10::impl::LocalDispatchKeySet outer = c10::impl::tls_local_dispatch_key_set();
  c10::impl::ForceDispatchKeyGuard guard{outer.included_.add(kInnerKey),
                                         outer.excluded_ - c10::DispatchKeySet(kInnerKey)};
};

// While one lives, they are simply computed, and so must be given only what is present.
struct NoSkipping {
  c10::impl::ExcludeDispatchKeyGuard guard{kInnerKey};
};

inline bool is_intercepting() {
  return c10::impl::tls_is_dispatch_key_included(kInnerKey) && !c10::impl::tls_is_dispatch_key_excluded(kInnerKey);
}

}  // namespace foothill
