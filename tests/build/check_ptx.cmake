# cmake -DPTX=FILE -P check_ptx.cmake
# Fails on a system-scope read-modify-write, which loses updates on pinned memory.
file(STRINGS "${PTX}" updates REGEX "(^|[^a-z_.])(atom|red)\\.")
set(across_system "${updates}")
list(FILTER across_system INCLUDE REGEX "\\.sys[. \t]")
if(across_system)
  message(FATAL_ERROR "system-scope read-modify-write:\n ${across_system}")
endif()

# A kernel that was optimized away would pass the check above.
file(STRINGS "${PTX}" requests REGEX "st\\.relaxed\\.sys")
if(NOT updates OR NOT requests)
  message(FATAL_ERROR "${PTX} does not hold usher's device code")
endif()
