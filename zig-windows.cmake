# The toolchain for Windows x64, on Windows or from Linux: the clang, libc++ and MinGW headers in PyPI's ziglang.

if(NOT ORTINTROSPECT_ZIG)
  execute_process(COMMAND "${Python_EXECUTABLE}" -X utf8 -c "import ziglang; print(ziglang.__path__[0])"
    OUTPUT_VARIABLE ziglang OUTPUT_STRIP_TRAILING_WHITESPACE ENCODING UTF8)
  find_program(ORTINTROSPECT_ZIG zig PATHS "${ziglang}" NO_DEFAULT_PATH REQUIRED)
endif()
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ORTINTROSPECT_ZIG)

if(NOT CMAKE_HOST_WIN32)
  set(CMAKE_SYSTEM_NAME Windows)
  set(CMAKE_SYSTEM_PROCESSOR AMD64)
endif()

set(CMAKE_CXX_COMPILER "${ORTINTROSPECT_ZIG}" c++)
# zig builds its own libraries once for each mode, which takes minutes. So CMake's checks are optimized too.
# With -s, it builds them without debug information, which is quicker.
set(CMAKE_CXX_FLAGS_INIT "-target x86_64-windows-gnu -mcpu=baseline -O2 -s")
set(CMAKE_CXX_STANDARD_LIBRARIES "" CACHE STRING "zig adds kernel32 and the UCRT")
set(CMAKE_STRIP "" CACHE FILEPATH "zig leaves no symbols to strip")
