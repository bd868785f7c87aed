cmake_minimum_required(VERSION 3.18)
project(torch_xla_status LANGUAGES CXX)

option(TXS_WERROR "Treat warnings as errors" OFF)
set(TORCH_ROOT "" CACHE PATH "Folder of the torch package; without it only the C++ tests build")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG -fno-plt")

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

# Ops register themselves, so their objects must be linked in directly, not through an archive.
file(GLOB sources CONFIGURE_DEPENDS
     csrc/checks/*.cpp csrc/tensor_methods/*.cpp csrc/guard/*.cpp csrc/dispatch/*.cpp
     csrc/python/*.cpp)
Python_add_library(_C MODULE WITH_SOABI ${sources})

# find_package(Torch) needs a CUDA toolkit with PyPI's wheel. pybind11 comes from torch's own
# headers: another version would have other internals and reject torch's types.
target_include_directories(_C SYSTEM PRIVATE "${TORCH_ROOT}/include")
target_link_directories(_C PRIVATE "${TORCH_ROOT}/lib")
target_link_libraries(_C PRIVATE status c10 torch_cpu torch_python)
target_precompile_headers(_C PRIVATE <ATen/core/Tensor.h> <ATen/core/function_schema.h>)
# torch is imported first and has loaded its libraries by then.
set_target_properties(_C PROPERTIES SKIP_BUILD_RPATH ON)
