# Gathers the ```cpp blocks of the README and the guide into the header OUTPUT, with each page in a
# namespace of its own. ROOT is the checkout. The text is never used as a list: it has semicolons.
cmake_minimum_required(VERSION 3.22)

set(opening "\n```cpp\n")
string(LENGTH "${opening}" opening_length)
set(includes "")
set(code "")

macro(extract page space)
  file(READ "${ROOT}/${page}" rest)
  set(seen "")
  string(APPEND code "namespace ${space} {\n")
  string(FIND "${rest}" "${opening}" start)
  while(NOT start EQUAL -1)
    math(EXPR start "${start} + ${opening_length}")
    string(SUBSTRING "${rest}" 0 ${start} skipped)
    string(SUBSTRING "${rest}" ${start} -1 rest)
    string(APPEND seen "${skipped}")
    string(REGEX REPLACE "[^\n]+" "" line_ends "${seen}\n")
    string(LENGTH "${line_ends}" line)

    string(FIND "${rest}" "\n```" length)
    string(SUBSTRING "${rest}" 0 ${length} block)
    string(REGEX MATCHALL "#include <[^>]+>" found "${block}")
    list(APPEND includes ${found})
    string(REGEX REPLACE "#include <[^>]+>" "" block "${block}")

    set(block "#line ${line} \"${ROOT}/${page}\"\n${block}\n")
    if(block MATCHES "__global__")
      set(block "#if defined(EXAMPLES_HAVE_KERNELS)\n${block}#endif\n")
    endif()
    string(APPEND code "${block}")
    string(FIND "${rest}" "${opening}" start)
  endwhile()
  string(APPEND code "}\n")
endmacro()

extract(README.md readme)
extract(docs/guide.md guide)

list(JOIN includes "\n" includes)
file(WRITE "${OUTPUT}" "#pragma once\n${includes}\n${code}")
