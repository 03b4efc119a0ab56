#include "build/mixed_unit.hpp"

build_test::unit build_test::second_nvcc_unit() { return this_unit(); }
