// The kernel of the `uts` sample alone, for check_registers.sh.
#include <usher/usher.hpp>

#include "uts/search.hpp"

template __global__ void usher::detail::team_kernel<uts::walk>(uts::walk, usher::detail::port);
