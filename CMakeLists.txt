# The PyTorch-free core. src/backend is a project of its own, built against the user's torch.
cmake_minimum_required(VERSION 3.25)
project(foothill LANGUAGES CXX)
include(cmake/Common.cmake)

option(FOOTHILL_TESTS "Add the target core_tests" OFF)
set(FOOTHILL_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()
if(FOOTHILL_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1 -D_GLIBCXX_ASSERTIONS")
  add_compile_options(-fsanitize=${FOOTHILL_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${FOOTHILL_SANITIZE})
endif()
find_package(Threads REQUIRED)

if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  # Ninja would start a compiler for each core of the host, whatever a container allows.
  if(NOT DEFINED ENV{CMAKE_BUILD_PARALLEL_LEVEL})
    execute_process(COMMAND ${Python_EXECUTABLE} -I ${PROJECT_SOURCE_DIR}/python/foothill/_install/limits.py
      OUTPUT_VARIABLE compilers OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    set_property(GLOBAL PROPERTY JOB_POOLS compilers=${compilers})
    set(CMAKE_JOB_POOL_COMPILE compilers)
  endif()
endif()

# Gives a target an include path with one folder of src/ on it. A layer so sees its own headers and
# those of the layers that it names; including any other fails to compile.
function(expose_folder target folder)
  set(view ${CMAKE_BINARY_DIR}/layers/${folder})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${folder} ${view}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC ${view})
endfunction()

add_library(foothill SHARED)
target_link_libraries(foothill PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(foothill PRIVATE -Wl,-Bsymbolic-functions)

function(add_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.cpp)
  add_library(${name} STATIC EXCLUDE_FROM_ALL ${sources})
  expose_folder(${name} ${name})
  target_link_libraries(${name} PUBLIC ${ARGN})
  target_sources(foothill PRIVATE $<TARGET_OBJECTS:${name}>)
  target_include_directories(foothill INTERFACE ${CMAKE_BINARY_DIR}/layers/${name})
endfunction()

add_layer(launch)
add_layer(kernels launch)
add_layer(ops launch)
add_layer(check ops)
add_layer(cost ops)
add_layer(timeline cost)
add_layer(machine check timeline)
add_layer(advice check timeline)
add_layer(llm cost)
add_layer(serving llm)
add_layer(tile kernels cost)
add_layer(triton tile)
if(NOT FOOTHILL_SANITIZE)
  target_compile_options(kernels PRIVATE -O3 -ffp-contract=fast)
  set_source_files_properties(src/tile/run/numbers.cpp PROPERTIES COMPILE_OPTIONS -O3) # its loops vectorise
endif()

if(FOOTHILL_TESTS)
  add_subdirectory(tests/core EXCLUDE_FROM_ALL)
endif()
if(NOT SKBUILD) # plain CMake builds no Python extension
  return()
endif()

find_package(pybind11 CONFIG REQUIRED)

function(add_extension name folder)
  file(GLOB sources CONFIGURE_DEPENDS src/${folder}/*.cpp)
  pybind11_add_module(${name} NO_EXTRAS ${sources})
  expose_folder(${name} binding)
  target_link_libraries(${name} PRIVATE foothill)
  # Glue: little of the run time and, at -O2 or file by file, most of the build time.
  target_compile_options(${name} PRIVATE -O1)
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON INSTALL_RPATH "$ORIGIN")
  install(TARGETS ${name} LIBRARY DESTINATION foothill)
endfunction()

add_extension(_core binding)
add_extension(_serving_core binding/serving)
add_extension(_tile_core binding/tile)
add_extension(_triton_core binding/triton)

# It is preloaded into programs that may bring a C++ library of their own, so it must not load one.
add_library(foothill_keep MODULE src/keep/keep.cpp)
set_target_properties(foothill_keep PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_compile_options(foothill_keep PRIVATE -fno-exceptions -fno-threadsafe-statics -U_FORTIFY_SOURCE)
target_link_options(foothill_keep PRIVATE -Wl,--as-needed)
target_link_libraries(foothill_keep PRIVATE ${CMAKE_DL_LIBS})

install(TARGETS foothill foothill_keep LIBRARY DESTINATION foothill)
install(FILES python/foothill.pth DESTINATION .)
if(NOT SKBUILD_STATE STREQUAL "editable")
  # The vendor import names stay off sys.path, and the backend ships as source.
  install(DIRECTORY python/compat/ DESTINATION foothill/_bundled/python/compat PATTERN __pycache__ EXCLUDE)
  install(DIRECTORY src cmake DESTINATION foothill/_bundled)
endif()
