# A folder is named for the layer that it tests. Only those layers, the machine, and what they use are built.
set(FOOTHILL_TESTED_LAYERS "*" CACHE STRING "The folders of tests to build")

if(CMAKE_CROSSCOMPILING)
  set(BUILD_GMOCK OFF)
  add_subdirectory(/usr/src/googletest googletest)
else()
  find_package(GTest REQUIRED)
endif()
list(TRANSFORM FOOTHILL_TESTED_LAYERS APPEND /*.cpp OUTPUT_VARIABLE patterns)
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${patterns})
list(TRANSFORM sources REPLACE "/.*" "" OUTPUT_VARIABLE layers)
list(REMOVE_DUPLICATES layers)

add_executable(core_tests ${sources})
target_include_directories(core_tests PRIVATE .)
target_link_libraries(core_tests PRIVATE ${layers} machine GTest::gtest_main Threads::Threads)
target_precompile_headers(core_tests PRIVATE <gtest/gtest.h> <random>)
set_source_files_properties(kernels/wide.cpp PROPERTIES COMPILE_OPTIONS -Wno-psabi)
