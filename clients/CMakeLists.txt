include(GNUInstallDirs)

# cubek-client holds its own copy of libcubek, so that it runs from wherever it is put.
cubek_library(cubek_static c)
target_link_libraries(cubek_static PUBLIC cubek_protocol)

add_library(cubek SHARED $<TARGET_OBJECTS:cubek_static>)
target_link_libraries(cubek PRIVATE cubek_protocol)
target_include_directories(cubek INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/c> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_options(cubek PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/c/cubek.map)
set_target_properties(cubek PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} PUBLIC_HEADER c/cubek.h)

# libcubek_local launches in its caller's process. In a build it lies beside cubekd, where Python looks.
cubek_library(cubek_local_static local)
target_include_directories(cubek_local_static PUBLIC c)
target_link_libraries(cubek_local_static PUBLIC cubek_static cubek_device cubek_digest cubek::dlpack)

add_library(cubek_local SHARED $<TARGET_OBJECTS:cubek_local_static>)
target_link_libraries(cubek_local PRIVATE cubek_static cubek_device cubek_digest)
target_include_directories(cubek_local INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/c>
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/local> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_options(cubek_local PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/local/cubek_local.map
  LINKER:--gc-sections)
set_target_properties(cubek_local PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  PUBLIC_HEADER ${CMAKE_CURRENT_SOURCE_DIR}/local/cubek_local.h LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c selftest/*.c)
add_executable(cubek-client ${cli_sources})
target_link_libraries(cubek-client PRIVATE cubek_static cubek_codegen cubek_digest Threads::Threads
  cubek::png cubek::jpeg cubek::exif cubek::zip cubek::csv)

file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(c/cubek.pc.in cubek.pc @ONLY)
configure_file(local/cubek_local.pc.in cubek_local.pc @ONLY)
install(TARGETS cubek-client)
install(TARGETS cubek cubek_local EXPORT cubek-config)
install(EXPORT cubek-config NAMESPACE cubek:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/cubek)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/cubek.pc ${CMAKE_CURRENT_BINARY_DIR}/cubek_local.pc
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES man/cubek-client.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES man/libcubek.3 DESTINATION ${CMAKE_INSTALL_MANDIR}/man3)
install(FILES cli/completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
  RENAME cubek-client)
install(FILES description.schema.json DESTINATION ${CMAKE_INSTALL_DATADIR}/cubek)
