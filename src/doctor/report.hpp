// The two forms of output.
#pragma once

#include <iosfwd>

#include "doctor/analysis.hpp"

namespace usher::doctor {

void write_table(std::ostream& out, const machine& facts, const diagnosis& verdict);
void write_json(std::ostream& out, const machine& facts, const diagnosis& verdict);

}  // namespace usher::doctor
