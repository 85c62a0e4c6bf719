# What pip's wheel holds beside the Python client: both programs, libcubek_local, every library that they link
# but the C library's own, the benchmark, and the checks of a device.
set(programs cubekd cubek-client)
set_target_properties(${programs} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
set_target_properties(cubek_local PROPERTIES INSTALL_RPATH "$ORIGIN" VERSION ${PROJECT_VERSION_MAJOR})
foreach(program ${programs} cubek_local)
  # The older kind of path also holds for the libraries' own libraries, and comes before LD_LIBRARY_PATH.
  target_link_options(${program} PRIVATE LINKER:--disable-new-dtags)
endforeach()
install(TARGETS ${programs} DESTINATION cubek/bin COMPONENT wheel)
install(TARGETS cubek_local LIBRARY DESTINATION cubek/lib COMPONENT wheel NAMELINK_SKIP
  PUBLIC_HEADER DESTINATION cubek/include COMPONENT wheel)
install(FILES clients/c/cubek.h DESTINATION cubek/include COMPONENT wheel)

# A wheel cannot hold a link, so each library is copied under the name that it is asked for by.
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES $<TARGET_FILE:cubekd> $<TARGET_FILE:cubek-client>
    RESOLVED_DEPENDENCIES_VAR libraries PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread)\\.so")
  foreach(library ${libraries})
    get_filename_component(name "${library}" NAME)
    get_filename_component(file "${library}" REALPATH)
    file(INSTALL "${file}" DESTINATION "${CMAKE_INSTALL_PREFIX}/cubek/lib" RENAME "${name}")
  endforeach()]] COMPONENT wheel)

install(DIRECTORY tests/bench/ DESTINATION cubek/bench COMPONENT wheel FILES_MATCHING PATTERN "*.py"
  PATTERN __pycache__ EXCLUDE)
install(FILES tests/pytorch/on_device.py DESTINATION cubek/checks COMPONENT wheel)
