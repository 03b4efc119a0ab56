# Values for CMAKE_CUDA_ARCHITECTURES, for builds that give none.

# The architectures from 7.5 on that the toolkit knows, in ascending order.
function(usher_known_architectures result)
  execute_process(COMMAND "${CUDAToolkit_NVCC_EXECUTABLE}" --list-gpu-code
    OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[0-9]+" known "${listing}")
  list(FILTER known EXCLUDE REGEX "^([0-6][0-9]|7[0-4])$")
  list(REMOVE_DUPLICATES known)
  list(SORT known COMPARE NATURAL)
  set(${result} ${known} PARENT_SCOPE)
endfunction()

# Machine code for 7.5 and for each later major architecture, which also runs on that major's other
# minors, and PTX for the newest.
function(usher_default_architectures result)
  usher_known_architectures(chosen)
  list(GET chosen -1 newest)
  list(FILTER chosen INCLUDE REGEX "^75$|0$")
  list(TRANSFORM chosen APPEND -real)
  set(${result} ${chosen} ${newest}-virtual PARENT_SCOPE)
endfunction()

# Machine code for this machine's GPUs. Unlike "native", it copes with a GPU that is newer than the
# toolkit, and with none: then it is PTX for 7.5, which the driver can compile for any card.
function(usher_local_architectures result)
  usher_known_architectures(known)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE listing ERROR_QUIET TIMEOUT 30)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" present "${listing}")
  list(TRANSFORM present REPLACE "\\." "")
  set(chosen "")
  foreach(architecture IN LISTS present)
    if(architecture IN_LIST known)
      list(APPEND chosen ${architecture}-real)
    else()
      list(APPEND chosen 75-virtual)
    endif()
  endforeach()
  if(NOT chosen)
    set(chosen 75-virtual)
  endif()
  list(REMOVE_DUPLICATES chosen)
  set(${result} ${chosen} PARENT_SCOPE)
endfunction()
