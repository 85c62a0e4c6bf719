# Makes fuzz_NAME.c a libFuzzer program under CUBEK_FUZZ, and else a program that runs the files it is given.
# Either way, the test fuzz_NAME runs it once on each file in seeds/NAME.
function(cubek_fuzzer name)
  add_executable(fuzz_${name} fuzz_${name}.c)
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
  if(CUBEK_FUZZ)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(fuzz_${name} PRIVATE replay.c)
  endif()
  file(GLOB seeds CONFIGURE_DEPENDS seeds/${name}/*)
  add_test(NAME fuzz_${name} COMMAND fuzz_${name} ${seeds})
endfunction()

cubek_fuzzer(description cubek_codegen)
cubek_fuzzer(framing cubek_server)

# Built always, so that it is checked like the rest; only libFuzzer can link it.
add_library(cubek_mutator OBJECT mutator.c)
target_link_libraries(cubek_mutator PUBLIC cubek_codegen)
if(CUBEK_FUZZ)
  target_link_libraries(fuzz_description PRIVATE cubek_mutator)
endif()
