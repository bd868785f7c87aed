cmake_minimum_required(VERSION 3.20)
project(torch_xla_status LANGUAGES CXX)

option(TXS_WERROR "Treat warnings as errors" OFF)
set(TORCH_ROOT "" CACHE PATH "Folder of the torch package; without it only the C++ tests build")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# A call's time goes to torch and torch_xla. -O2 would lengthen the build, and gain little.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG -fno-plt")

# The prefix map makes the file names in traces relative to the repository.
add_compile_options(-Wall -Wextra $<$<BOOL:${TXS_WERROR}>:-Werror>
                    "-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=")
include_directories(csrc)

add_library(status OBJECT csrc/status/status.cpp)

if(NOT TORCH_ROOT)
  add_executable(status_test tests/cpp/status_test.cpp)
  target_link_libraries(status_test PRIVATE status)
  return()
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)

# find_package(Torch) needs a CUDA toolkit with PyPI's wheel. pybind11 comes from torch's own
# headers: another version would have other internals and reject torch's types.
include_directories(SYSTEM "${TORCH_ROOT}/include")

# Ops register themselves, so their objects must be linked in directly, not through an archive.
# They include nothing of Python, so one build of them serves the wheel of every version.
file(GLOB core_sources CONFIGURE_DEPENDS csrc/*/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "csrc/(status|python)/[^/]*$")
add_library(core OBJECT ${core_sources})
# torch's headers cost more than our code, so files are compiled in batches: large enough for a quick
# build, and small enough for a quick rebuild. Each file's `kFunctions` gets a name of its own.
set_target_properties(core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 6
                                      UNITY_BUILD_UNIQUE_ID kFunctions)
target_precompile_headers(core PRIVATE <ATen/core/dispatch/Dispatcher.h> <torch/library.h>)

file(GLOB python_sources CONFIGURE_DEPENDS csrc/python/*.cpp)
Python_add_library(_C MODULE WITH_SOABI ${python_sources})
target_precompile_headers(_C PRIVATE <torch/csrc/utils/pybind.h> <ATen/core/dispatch/Dispatcher.h>)
set_target_properties(_C PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 3)
target_link_directories(_C PRIVATE "${TORCH_ROOT}/lib")
target_link_libraries(_C PRIVATE status core c10 torch_cpu torch_python)
# torch is imported first and has loaded its libraries by then.
set_target_properties(_C PROPERTIES SKIP_BUILD_RPATH ON)
