set(check -P "${CMAKE_CURRENT_SOURCE_DIR}/check_constructs.cmake")
add_test(NAME constructs_suit_msvc COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}" ${check})

set(number 0)
foreach(fault "__builtin_expect(x, 0)" "unsigned long bytes" "std::min(a, b)" "#include <unistd.h>"
    "std::shared_mutex lock")
  math(EXPR number "${number} + 1")
  set(planted "${CMAKE_CURRENT_BINARY_DIR}/planted_${number}")
  file(WRITE "${planted}/device/fault.hpp" "#if defined(__GNUC__)\n#else\n${fault}\n#endif\n")
  add_test(NAME constructs_planted_${number} COMMAND "${CMAKE_COMMAND}" "-DROOT=${planted}" ${check})
  set_tests_properties(constructs_planted_${number} PROPERTIES PASS_REGULAR_EXPRESSION "not for (MSVC|MinGW)")
endforeach()
