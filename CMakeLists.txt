cmake_minimum_required(VERSION 3.25)
project(fusee VERSION 0.1.0 LANGUAGES C)
include(GNUInstallDirs)

option(FUSEE_SANITIZE "Build with the address, leak and undefined-behaviour sanitizers" OFF)

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
add_compile_definitions(_GNU_SOURCE)
if(NOT SKBUILD) # A newer compiler's warnings must not stop `pip install`.
  option(CMAKE_COMPILE_WARNING_AS_ERROR "Treat warnings as errors" ON)
endif()
add_compile_options(-Wall -Wextra -Wshadow -ffp-contract=off -fopenmp-simd)
if(FUSEE_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

function(lack what)
  message(FATAL_ERROR "Building fusee needs ${what}. On Debian 12, this installs all that it needs:\n"
          "  apt-get install gcc libstdc++-12-dev llvm-19-dev libxxhash-dev zlib1g-dev libzstd-dev")
endfunction()

if(NOT LINUX OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(FATAL_ERROR "fusee runs on Linux on x86-64 only.")
endif()

# Linked statically, so that the library runs wherever glibc and libstdc++ are.
foreach(name xxhash z zstd)
  find_library(ARCHIVE_${name} lib${name}.a)
  if(NOT ARCHIVE_${name})
    lack("the static library lib${name}.a")
  endif()
endforeach()

find_program(LLVM_CONFIG NAMES llvm-config-19 llvm-config)
if(NOT LLVM_CONFIG)
  lack("LLVM 19, and found no llvm-config-19 (-DLLVM_CONFIG=PATH names one)")
endif()
function(ask_llvm variable)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer RESULT_VARIABLE failed)
  if(failed)
    lack("the development files of LLVM 19, which ${LLVM_CONFIG} does not find")
  endif()
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()
ask_llvm(LLVM_VERSION --version)
if(LLVM_VERSION VERSION_LESS 19)
  set(found ${LLVM_CONFIG})
  unset(LLVM_CONFIG CACHE)
  lack("LLVM 19, but ${found} is of version ${LLVM_VERSION}")
endif()
ask_llvm(LLVM_INCLUDES --includedir)
# The library carries its own hidden LLVM, which cannot clash with another in the process. Tests and the
# sanitizer build take the shared one, which links far faster.
ask_llvm(LLVM_SHARED --link-shared --libfiles)
ask_llvm(LLVM_STATIC --link-static --libfiles x86codegen nvptxcodegen passes)
list(APPEND LLVM_STATIC stdc++ ${ARCHIVE_z} ${ARCHIVE_zstd})

add_library(fusee_headers INTERFACE)
target_include_directories(fusee_headers INTERFACE src include)
target_include_directories(fusee_headers SYSTEM INTERFACE ${LLVM_INCLUDES})

file(GLOB CORE_SOURCES CONFIGURE_DEPENDS src/*/*.c)
file(GLOB COMMAND_SOURCES CONFIGURE_DEPENDS src/cli/*.c)
list(REMOVE_ITEM CORE_SOURCES ${COMMAND_SOURCES})
list(FILTER COMMAND_SOURCES EXCLUDE REGEX "/main\\.c$")
add_library(fusee_objects OBJECT ${CORE_SOURCES})
target_link_libraries(fusee_objects PUBLIC fusee_headers m ${ARCHIVE_xxhash})
add_link_options(LINKER:--build-id) # For src/base/build_id.c.
set_source_files_properties(src/api/fusee.c PROPERTIES COMPILE_DEFINITIONS FUSEE_VERSION="${PROJECT_VERSION}")

set(EXPORTS ${CMAKE_SOURCE_DIR}/src/api/exports.map)
add_library(fusee_library SHARED ${COMMAND_SOURCES})
set_target_properties(fusee_library PROPERTIES OUTPUT_NAME fusee SOVERSION 0 LINK_DEPENDS ${EXPORTS})
target_link_libraries(fusee_library PRIVATE fusee_objects
                      "$<IF:$<BOOL:${FUSEE_SANITIZE}>,${LLVM_SHARED},${LLVM_STATIC}>")
target_include_directories(fusee_library INTERFACE include)
# Where pip puts cuBLASLt 13 and 12, seen from the wheel's folder.
set_target_properties(fusee_library PROPERTIES
                      INSTALL_RPATH "$ORIGIN/../../nvidia/cu13/lib;$ORIGIN/../../nvidia/cublas/lib")
# nodelete: the pool's threads outlive dlclose.
target_link_options(fusee_library PRIVATE
                    LINKER:--gc-sections,--exclude-libs=ALL,--version-script=${EXPORTS},--as-needed,-z,nodelete)

add_executable(fusee src/cli/main.c)
target_link_libraries(fusee fusee_library fusee_headers)
set_target_properties(fusee PROPERTIES INSTALL_RPATH "$ORIGIN/../lib;$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")
install(TARGETS fusee fusee_library COMPONENT system)
install(FILES include/fusee.h TYPE INCLUDE COMPONENT system)
install(FILES NOTICES.txt TYPE DOC COMPONENT system)

# A wheel cannot hold links, so there the library has only the name that the loader asks for.
set(WHEEL COMPONENT wheel EXCLUDE_FROM_ALL)
install(TARGETS fusee DESTINATION fusee/bin ${WHEEL})
install(TARGETS fusee_library LIBRARY DESTINATION fusee/lib NAMELINK_SKIP ${WHEEL})

# The Python package, as links into this tree, for PYTHONPATH=build/python.
file(GLOB PYTHON_SOURCES CONFIGURE_DEPENDS RELATIVE ${CMAKE_SOURCE_DIR} python/*/*.py)
file(REMOVE_RECURSE ${CMAKE_BINARY_DIR}/python)
foreach(folder jax_plugins fusee/bin fusee/lib)
  file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/python/${folder})
endforeach()
foreach(source ${PYTHON_SOURCES})
  file(CREATE_LINK ${CMAKE_SOURCE_DIR}/${source} ${CMAKE_BINARY_DIR}/${source} SYMBOLIC)
endforeach()
file(CREATE_LINK ../../../fusee ${CMAKE_BINARY_DIR}/python/fusee/bin/fusee SYMBOLIC)
file(CREATE_LINK ../../../libfusee.so.0 ${CMAKE_BINARY_DIR}/python/fusee/lib/libfusee.so.0 SYMBOLIC)

# What follows is built by the target `tests`.
add_executable(matrix_vector EXCLUDE_FROM_ALL examples/matrix_vector.c)
target_link_libraries(matrix_vector fusee_library)
add_custom_target(tests DEPENDS fusee matrix_vector)

add_library(fusee_core STATIC EXCLUDE_FROM_ALL $<TARGET_OBJECTS:fusee_objects>)
target_link_libraries(fusee_core PUBLIC fusee_headers m ${ARCHIVE_xxhash} ${LLVM_SHARED})
target_link_options(fusee_core INTERFACE LINKER:--as-needed)

add_library(simulated_libcuda SHARED EXCLUDE_FROM_ALL tests/simulated_libcuda.c)
target_link_libraries(simulated_libcuda PRIVATE fusee_core)
set_target_properties(simulated_libcuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY simulated-driver)
add_library(simulated_libcublas SHARED EXCLUDE_FROM_ALL tests/simulated_libcublas.c)
target_link_libraries(simulated_libcublas PRIVATE simulated_libcuda fusee_core)
set_target_properties(simulated_libcublas PROPERTIES OUTPUT_NAME cublasLt SOVERSION 13
                      LIBRARY_OUTPUT_DIRECTORY simulated-blas)
add_dependencies(tests simulated_libcuda simulated_libcublas)

# `make fuzz` builds this with clang, which links libFuzzer in. Elsewhere it is only for the linters.
add_executable(fuzz_readers EXCLUDE_FROM_ALL tests/fuzz/readers.c)
target_link_libraries(fuzz_readers fusee_core -fsanitize=fuzzer)

enable_testing()
file(GLOB UNIT_TESTS CONFIGURE_DEPENDS tests/unit/*_test.c)
foreach(source ${UNIT_TESTS})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} fusee_core cmocka)
  add_dependencies(tests ${name})
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
endforeach()
