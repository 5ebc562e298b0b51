# The npu device. foothill builds this against the user's own torch, on first use.
cmake_minimum_required(VERSION 3.25)
project(foothill_backend LANGUAGES CXX)
include(../../cmake/Common.cmake)

set(TORCH_ROOT "" CACHE PATH "The folder of the torch package")
set(PYTHON_INCLUDE "" CACHE PATH "The folder of Python.h")
set(FOOTHILL_LIBRARY "" CACHE FILEPATH "libfoothill.so")
option(FOOTHILL_THRIFTY "Build with half the memory, in three times as long" OFF)
set(FOOTHILL_SANITIZE "$ENV{FOOTHILL_SANITIZE}" CACHE STRING "Sanitizers, as for -fsanitize=")
if(FOOTHILL_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O0 -g1 -DNDEBUG")
  add_compile_options(-fsanitize=${FOOTHILL_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${FOOTHILL_SANITIZE})
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(_backend MODULE ${sources})
set_target_properties(_backend PROPERTIES PREFIX "" CXX_VISIBILITY_PRESET hidden SKIP_BUILD_RPATH ON)
target_include_directories(_backend PRIVATE ..)
target_include_directories(_backend SYSTEM PRIVATE
  ${TORCH_ROOT}/include ${TORCH_ROOT}/include/torch/csrc/api/include ${PYTHON_INCLUDE})
# As one file it builds several times as quickly, and a launch's many small steps are inlined.
set_target_properties(_backend PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
if(FOOTHILL_THRIFTY)
  set_target_properties(_backend PROPERTIES UNITY_BUILD_BATCH_SIZE 6)
  target_compile_options(_backend PRIVATE $<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-expand=20 --param=ggc-min-heapsize=131072>)
endif()
# It is glue, in which these passes gain nothing, and they are a fifth of the build.
target_compile_options(_backend PRIVATE $<$<CXX_COMPILER_ID:GNU>:
  -fno-inline-functions -fno-partial-inlining -fno-devirtualize-speculatively -fno-ipa-icf -fno-tree-pre -fno-tree-vrp
  -fno-gcse -fno-expensive-optimizations -fno-schedule-insns2 -fno-reorder-blocks-and-partition>)
set_source_files_properties(runtime/frames.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Calls into libtorch are most of a small launch.
target_compile_options(_backend PRIVATE -fno-plt)
# at::parallel_for is inline OpenMP; the runtime is the one that torch has loaded.
target_compile_options(_backend PRIVATE -fopenmp)
target_link_options(_backend PRIVATE -fopenmp)
# Not find_package(Torch): PyPI's torch is a CUDA build, and that would ask for the toolkit. All of
# these are loaded before the module is, so it needs no path to them.
target_link_libraries(_backend PRIVATE ${FOOTHILL_LIBRARY}
  ${TORCH_ROOT}/lib/libc10.so ${TORCH_ROOT}/lib/libtorch_cpu.so ${TORCH_ROOT}/lib/libtorch_python.so)
