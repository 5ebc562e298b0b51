# The PyTorch-free core. src/backend is a project of its own, built against the user's torch.
cmake_minimum_required(VERSION 3.25)
project(foothill LANGUAGES CXX)
include(cmake/Common.cmake)

option(FOOTHILL_TESTS "Build the C++ tests instead of the Python extension" OFF)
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

# Gives a target an include path with one folder of src/ on it. A layer so sees its own headers and
# those of the layers that it names; including any other fails to compile.
function(expose_folder target folder)
  set(view ${CMAKE_BINARY_DIR}/layers/${folder})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${folder} ${view}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC ${view})
endfunction()

add_library(foothill SHARED)
target_link_libraries(foothill PRIVATE Threads::Threads)
target_link_options(foothill PRIVATE -Wl,-Bsymbolic-functions)

function(add_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.cpp)
  add_library(${name} OBJECT ${sources})
  expose_folder(${name} ${name})
  target_link_libraries(${name} PUBLIC ${ARGN})
  target_sources(foothill PRIVATE $<TARGET_OBJECTS:${name}>)
  target_include_directories(foothill INTERFACE ${CMAKE_BINARY_DIR}/layers/${name})
endfunction()

add_layer(launch)
if(NOT FOOTHILL_SANITIZE STREQUAL "thread") # they start no thread, and take long to compile
  add_layer(kernels launch)
endif()
add_layer(check launch)
add_layer(cost launch)
add_layer(timeline cost)
add_layer(machine check timeline)
if(NOT FOOTHILL_SANITIZE)
  target_compile_options(kernels PRIVATE -O3 -ffp-contract=fast)
endif()

if(FOOTHILL_TESTS)
  enable_testing()
  add_subdirectory(tests/core)
  return()
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
file(GLOB binding_sources CONFIGURE_DEPENDS src/binding/*.cpp)
pybind11_add_module(_core NO_EXTRAS ${binding_sources})
expose_folder(_core binding)
target_link_libraries(_core PRIVATE foothill)
set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN")

install(TARGETS foothill _core LIBRARY DESTINATION foothill)
install(FILES python/foothill.pth DESTINATION .)
if(NOT SKBUILD_STATE STREQUAL "editable")
  # The vendor import names stay off sys.path, and the backend ships as source.
  install(DIRECTORY python/compat/ DESTINATION foothill/_bundled/python/compat PATTERN __pycache__ EXCLUDE)
  install(DIRECTORY src cmake DESTINATION foothill/_bundled)
endif()
