#include "build/mixed_unit.hpp"

build_test::unit build_test::first_nvcc_unit() { return this_unit(); }
