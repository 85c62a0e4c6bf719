# The clients are tested from outside, as their users call them, against the real daemon.

# Built here for the compiler's warnings and the linter; the tests build it again with pkg-config.
add_executable(clients_example ${PROJECT_SOURCE_DIR}/examples/attention.c)
target_link_libraries(clients_example PRIVATE cubek)

add_executable(clients_local_example ${PROJECT_SOURCE_DIR}/examples/local.c)
target_link_libraries(clients_local_example PRIVATE cubek_local)

add_executable(clients_libcubek libcubek.c)
target_link_libraries(clients_libcubek PRIVATE cubek PkgConfig::CMOCKA)

add_executable(clients_local local.c)
target_link_libraries(clients_local PRIVATE cubek_local_static cubek_daemon_fixture)
add_test(NAME clients_local COMMAND clients_local)

set(CUBEK_TEST_PYTHON ${PROJECT_SOURCE_DIR}/.venv/bin/python CACHE FILEPATH
  "A Python that has the packages in tests/clients/requirements.txt")
if(NOT EXISTS ${CUBEK_TEST_PYTHON})
  message(STATUS "There is no ${CUBEK_TEST_PYTHON}: the clients' tests are left out. deploy/test makes it.")
  return()
endif()
# Python cannot load a library that was built with the sanitizers. clients_local tests that one.
set(left_out "")
if(CUBEK_SANITIZE OR CUBEK_FUZZ)
  set(left_out --ignore=test_local.py)
endif()
add_test(NAME clients WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  COMMAND ${CUBEK_TEST_PYTHON} -m pytest -q -p no:cacheprovider --build=${PROJECT_BINARY_DIR} ${left_out})
