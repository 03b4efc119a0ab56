// What most tests include, which is compiled once for all of them.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <future>
#include <map>
#include <numeric>
#include <random>
#include <thread>

#include <usher/usher.hpp>

#include "catch.hpp"
