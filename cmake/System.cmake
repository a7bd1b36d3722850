# All of the build that differs between Linux and macOS.

if(APPLE)
  set(own_folder @loader_path)
else()
  set(own_folder $ORIGIN)
  # Not every linker lets LD_LIBRARY_PATH choose another libcalipers by default, as the tests do.
  add_link_options(LINKER:--enable-new-dtags)
endif()

# Makes a shared library export the C API alone, and stay loaded after a dlclose, as the pool's
# threads outlive that.
function(link_as_c_library target)
  if(APPLE)
    # macOS never unloads a library that has thread-local variables.
    set(exports ${PROJECT_BINARY_DIR}/exports.txt)
    file(WRITE ${exports} "_calipers_*\n")
    target_link_options(${target} PRIVATE LINKER:-exported_symbols_list,${exports})
  else()
    target_link_options(${target} PRIVATE LINKER:-z,nodelete
                        LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/exports.map)
  endif()
endfunction()

# Lets -lcalipers find the library in a wheel, which holds no symbolic links.
function(install_link_name destination)
  if(APPLE)
    set_property(TARGET calipers PROPERTY SOVERSION)
  else()
    file(GENERATE OUTPUT wheel/libcalipers.so CONTENT "INPUT($<TARGET_SONAME_FILE_NAME:calipers>)\n")
    install(FILES ${PROJECT_BINARY_DIR}/wheel/libcalipers.so DESTINATION ${destination})
  endif()
endfunction()
