# Instruments every target as CALIPERS_SANITIZE and CALIPERS_FUZZ ask.

if(CALIPERS_SANITIZE STREQUAL "address")
  set(sanitizers address,undefined,float-cast-overflow)
elseif(CALIPERS_SANITIZE STREQUAL "thread")
  set(sanitizers thread)
elseif(CALIPERS_SANITIZE)
  message(FATAL_ERROR "CALIPERS_SANITIZE is '${CALIPERS_SANITIZE}', not address or thread")
endif()

if(sanitizers)
  add_compile_options(-fsanitize=${sanitizers} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${sanitizers})
endif()

if(CALIPERS_FUZZ)
  # Tracing comparisons would slow the kernels' loops several times over.
  add_compile_options(-fsanitize-coverage=inline-8bit-counters,pc-table)
  add_link_options(-fsanitize=fuzzer-no-link)
endif()
