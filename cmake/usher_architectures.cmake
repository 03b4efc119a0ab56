# Machine code for 7.5 and for each later major architecture that the toolkit knows, which also
# runs on that major's other minors, and PTX for the newest.
function(usher_default_architectures result)
  execute_process(COMMAND "${CUDAToolkit_NVCC_EXECUTABLE}" --list-gpu-code
    OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[0-9]+" known "${listing}")
  list(REMOVE_DUPLICATES known)
  list(SORT known COMPARE NATURAL)
  set(chosen "")
  foreach(architecture IN LISTS known)
    if(architecture EQUAL 75 OR (architecture GREATER 75 AND architecture MATCHES "0$"))
      list(APPEND chosen ${architecture}-real)
    endif()
  endforeach()
  list(GET known -1 newest)
  set(${result} ${chosen} ${newest}-virtual PARENT_SCOPE)
endfunction()
