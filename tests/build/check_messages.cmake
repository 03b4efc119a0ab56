# cmake -DCOMPILER=PATH -DROOT=CHECKOUT -DSOURCE=FILE -P check_messages.cmake
# Fails unless each "// expect: TEXT" of the source is the message of a failed static_assert.
execute_process(
  COMMAND "${CMAKE_COMMAND}" -E env LC_ALL=C
    "${COMPILER}" -std=c++20 -fsyntax-only "-I${ROOT}/device" "-I${ROOT}/include" "${SOURCE}"
  ERROR_VARIABLE errors)
file(STRINGS "${SOURCE}" expected REGEX "// expect: ")
list(TRANSFORM expected REPLACE ".*// expect: " "")
if(NOT expected)
  message(FATAL_ERROR "${SOURCE} expects nothing")
endif()
foreach(text IN LISTS expected)
  if(NOT errors MATCHES "static.assert[a-z]* failed[^\n]*${text}")
    message(FATAL_ERROR "no static_assert said \"${text}\":\n${errors}")
  endif()
endforeach()
