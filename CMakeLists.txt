cmake_minimum_required(VERSION 3.18...3.31)
project(ortintrospect LANGUAGES CXX)

option(ORTINTROSPECT_WERROR "Treat compiler warnings as errors" OFF)
option(ORTINTROSPECT_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT (WIN32 AND ORTINTROSPECT_ZIG))
  message(FATAL_ERROR "The native core is for Linux, and for Windows x64 with the toolchain zig-windows.cmake. "
    "Set ORTINTROSPECT_WITHOUT_CORE=1 to install without it.")
endif()

if(WIN32 AND CMAKE_CROSSCOMPILING)  # Python_INCLUDE_DIR and Python_LIBRARY name a Python that does not run here.
  set(PYBIND11_USE_CROSSCOMPILING ON)
  find_package(Python 3.10 REQUIRED COMPONENTS Development.Module)
else()
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
endif()
find_package(pybind11 CONFIG REQUIRED)

# One SLOT(name, since_api, returns) line for each row of the slot table.
set(slot_table "${CMAKE_CURRENT_SOURCE_DIR}/third_party/onnxruntime/slots.tsv")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${slot_table}")
file(STRINGS "${slot_table}" slots REGEX "^[0-9]")
list(TRANSFORM slots REPLACE "^[0-9]+\t(.+)\t(.+)\t(.+)$" "SLOT(\\1, \\2, \"\\3\")\n")
list(JOIN slots "" slots)
file(CONFIGURE OUTPUT slots.inc CONTENT "${slots}")

# The same for the side tables, with the table and the slot first.
set(side_table "${CMAKE_CURRENT_SOURCE_DIR}/third_party/onnxruntime/side-slots.tsv")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${side_table}")
file(STRINGS "${side_table}" slots REGEX "^Ort")
list(TRANSFORM slots REPLACE "^(.+)\t(.+)\t(.+)\t(.+)\t(.+)$" "SLOT(\\1, \\2, \\3, \\4, \"\\5\")\n")
list(JOIN slots "" slots)
file(CONFIGURE OUTPUT side_slots.inc CONTENT "${slots}")

string(TOLOWER "${CMAKE_SYSTEM_NAME}" system)
file(GLOB sources CONFIGURE_DEPENDS csrc/*.cpp "csrc/${system}/*.cpp")
pybind11_add_module(_native NO_EXTRAS ${sources})
set_target_properties(_native PROPERTIES CXX_STANDARD 17 CXX_STANDARD_REQUIRED ON CXX_EXTENSIONS OFF)
target_include_directories(_native PRIVATE csrc "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(_native PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(_native PRIVATE -Wall -Wextra -Wpedantic $<$<BOOL:${ORTINTROSPECT_WERROR}>:-Werror>)
if(WIN32)
  # Before 3.12, Python's headers define MS_WIN64 only for MSVC. The extensions are __try and __except.
  target_compile_definitions(_native PRIVATE MS_WIN64= PYBIND11_EXPORT_EXCEPTION=)
  target_compile_options(_native PRIVATE -fms-extensions -Wno-language-extension-token)
endif()
if(ORTINTROSPECT_SANITIZE)
  target_compile_options(_native PRIVATE -g1 -O0 -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_link_options(_native PRIVATE -fsanitize=address,undefined)
endif()

install(TARGETS _native DESTINATION ortintrospect)
