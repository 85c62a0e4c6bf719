# Nobody installs a sanitized build.
if(EXISTS ${CUBEK_TEST_PYTHON} AND NOT CUBEK_SANITIZE AND NOT CUBEK_FUZZ)
  add_test(NAME deploy WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMAND ${CUBEK_TEST_PYTHON} -m pytest -q -rs -p no:cacheprovider)
  set_tests_properties(deploy PROPERTIES ENVIRONMENT CUBEK_BUILD=${PROJECT_BINARY_DIR})
endif()
