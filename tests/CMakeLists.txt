pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)
if(NOT CMOCKA_FOUND)
  message(STATUS "cmocka was not found: the tests are left out")
  return()
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# Makes each test_NAME.c in a folder the cmocka program FOLDER_NAME, linked with the given libraries.
function(cubek_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/test_*.c)
  foreach(source ${sources})
    get_filename_component(stem ${source} NAME_WE)
    string(REGEX REPLACE "^test" ${folder} name ${stem})
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE PkgConfig::CMOCKA ${ARGN})
    add_test(NAME ${name} COMMAND ${name})
  endforeach()
endfunction()

# Makes the current folder's pytest files one test. They find the programs by $CUBEK_BUILD.
function(cubek_pytest name)
  if(NOT EXISTS ${CUBEK_TEST_PYTHON})
    return()
  endif()
  add_test(NAME ${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMAND ${CUBEK_TEST_PYTHON} -m pytest -q -rs -p no:cacheprovider)
  # These are the longest, so they start first and no core is left idle at the end.
  set_tests_properties(${name} PROPERTIES COST 100
    ENVIRONMENT "CUBEK_BUILD=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_SOURCE_DIR}/clients/python")
endfunction()

cubek_digest(cubek_toolchain_digest ck_toolchain_digest server/compiler/* kernels/tile/prelude/simulator/*)
add_library(cubek_harness STATIC support/harness.c support/harness_device.c support/harness_tables.c
  support/harness_tensors.c support/kept_builds.c support/page.c support/slopes.c ${PROJECT_SOURCE_DIR}/server/io/sections.c)
target_compile_definitions(cubek_harness PRIVATE CK_DOCS_FOLDER="${PROJECT_SOURCE_DIR}/docs")
target_link_libraries(cubek_harness PUBLIC cubek_cache cubek_device cubek_toolchain_digest PkgConfig::CMOCKA)
cubek_tests(reference cubek_harness)
cubek_tests(library cubek_harness)
cubek_tests(formula cubek_harness)
cubek_tests(gradient cubek_harness)

add_library(cubek_generator STATIC random/across.c random/calls.c random/draft.c random/expressions.c
  random/generator.c random/judge.c random/pipelines.c random/smooth.c random/statements.c random/tensors.c random/values.c)
target_link_libraries(cubek_generator PUBLIC cubek_harness)
cubek_tests(random cubek_generator)

add_library(cubek_rig STATIC simulator/rig.c)
target_link_libraries(cubek_rig PUBLIC cubek_device PkgConfig::CMOCKA)
target_compile_definitions(cubek_rig PUBLIC CK_KERNELS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/simulator/kernels")
cubek_tests(simulator cubek_rig)

cubek_tests(cpu cubek_harness)

cubek_tests(base cubek_base)

cubek_tests(protocol cubek_protocol)

cubek_tests(frontend cubek_harness)

cubek_tests(passes cubek_harness)

add_subdirectory(golden)

add_subdirectory(fuzz)

cubek_tests(targets cubek_harness)

add_subdirectory(clients)

add_subdirectory(released)

add_subdirectory(oracle)

cubek_tests(gpu cubek_harness)
target_link_options(gpu_order PRIVATE -Wl,--wrap=ck_order_check)

add_subdirectory(assembly)

add_subdirectory(soak)

add_subdirectory(deploy)

add_subdirectory(structure)

add_subdirectory(driver)

add_subdirectory(selftest)

add_library(cubek_daemon_fixture STATIC daemon/fixture.c daemon/peer.c)
target_link_libraries(cubek_daemon_fixture PUBLIC cubek_server PkgConfig::CMOCKA)
target_compile_definitions(cubek_daemon_fixture PRIVATE CK_DAEMON="$<TARGET_FILE:cubekd>")
add_dependencies(cubek_daemon_fixture cubekd)
cubek_tests(daemon cubek_daemon_fixture)
