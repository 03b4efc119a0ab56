// One kernel that uses every primitive, for nvcc and for NVRTC.
#include "build/everything.hpp"

extern "C" __global__ void use_everything(build_test::everything job) { job(usher::team::grid()); }
