// The kernels behind `launch`. Static initializers list them, before `main` or as a plugin is
// loaded, and number them from 1.
#pragma once

#include <usher/detail/config.hpp>

namespace usher::detail {

u64 newest_kernel();

/// Rises whenever a kernel comes or goes.
u64 kernel_changes();

/// Loads those with a higher number than `loaded`, in the current context. Returns the number that
/// it has reached.
u64 load_kernels_after(u64 loaded);

}  // namespace usher::detail
