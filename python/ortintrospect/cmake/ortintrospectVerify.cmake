# ortintrospect_verify(TARGET <target> [CONTRACT <file>] [RUNTIME <release>] [PLATFORM <tag>] [STRICT] [WAIVE <waiver>...]
#                      [ENTRY <symbol>] [IMPORTS <module>...] [EXAMPLES <model>...] [TIMEOUT <seconds>]
#                      [STUB_MISSING] [RUN] [DOCS <file>] [LOAD] [ALLOW_NETWORK]
#                      [ALLOW_WRITE <folder>...] [KEEP_EXAMPLES] [BASELINE <file>] [OP <pattern>...]
#                      [FOR <seconds>] [REFERENCE <file>] [RTOL <number>] [ATOL <number>])
#
# Adds <target>_verify, which is part of the default build, a CTest test of the same name and, with
# CONTRACT, <target>_update_contract. A library that the build machine cannot load is only read, unless LOAD
# says that it can.

# Empty if the build machine can load what this build makes.
function(_ortintrospect_why_not_load result)
  set(why "libraries are loaded only on Linux and Windows x64")
  if(CMAKE_CROSSCOMPILING)
    set(why "this build is cross-compiling")
  elseif(CMAKE_HOST_SYSTEM_NAME STREQUAL "Linux")
    set(why "")
  elseif(CMAKE_HOST_WIN32 AND CMAKE_HOST_SYSTEM_PROCESSOR STREQUAL "AMD64")
    set(why "")
    # With Visual Studio, building for Win32 or ARM64 does not count as cross-compiling.
    string(TOLOWER "${CMAKE_C_COMPILER_ARCHITECTURE_ID}${CMAKE_CXX_COMPILER_ARCHITECTURE_ID}" architecture)
    if(CMAKE_SIZEOF_VOID_P EQUAL 4 OR architecture MATCHES "arm|aarch64")
      set(why "this build is not for x64")
    endif()
  endif()
  set(${result} "${why}" PARENT_SCOPE)
endfunction()

# Makes the check depend on the file in the variable `file_variable`. `how_to_write` is for a missing one.
# Nothing can depend on a file that is not there, so until the next configure every build then verifies.
function(_ortintrospect_depend_on file_variable how_to_write)
  if(EXISTS "${${file_variable}}")
    list(APPEND inputs "${${file_variable}}")
    set(inputs "${inputs}" PARENT_SCOPE)
  else()
    set(record_success "" PARENT_SCOPE)
    message(WARNING "There is no ${${file_variable}} yet. ${how_to_write}")
  endif()
endfunction()

function(ortintrospect_verify)
  cmake_parse_arguments(PARSE_ARGV 0 arg
    "STRICT;STUB_MISSING;RUN;LOAD;ALLOW_NETWORK;KEEP_EXAMPLES"
    "TARGET;CONTRACT;RUNTIME;PLATFORM;ENTRY;TIMEOUT;DOCS;BASELINE;FOR;REFERENCE;RTOL;ATOL"
    "WAIVE;IMPORTS;EXAMPLES;ALLOW_WRITE;OP")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "ortintrospect_verify: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  # An unset variable after CONTRACT must not quietly turn the comparison off, quoted or not.
  foreach(keyword IN ITEMS CONTRACT RUNTIME PLATFORM ENTRY TIMEOUT DOCS BASELINE FOR REFERENCE RTOL ATOL)
    if(keyword IN_LIST ARGV AND "${arg_${keyword}}" STREQUAL "")
      message(FATAL_ERROR "ortintrospect_verify: ${keyword} has no value.")
    endif()
  endforeach()
  if(NOT TARGET "${arg_TARGET}")
    message(FATAL_ERROR "ortintrospect_verify: TARGET must name a target; there is none named '${arg_TARGET}'.")
  endif()
  get_target_property(type "${arg_TARGET}" TYPE)
  if(NOT type MATCHES "^(SHARED|MODULE|UNKNOWN)_LIBRARY$")
    message(FATAL_ERROR "ortintrospect_verify: ${arg_TARGET} is a ${type}. Make it SHARED or MODULE.")
  endif()

  set(library "$<TARGET_FILE:${arg_TARGET}>")
  set(inputs "${arg_TARGET}" "${library}")
  set(scanning "${library}")
  set(comment "Verifying the ops of ${arg_TARGET}")
  set(reading "")
  _ortintrospect_why_not_load(why)
  if(why AND NOT arg_LOAD)
    set(reading --no-load)
    set(skipped "")
    foreach(keyword IN ITEMS CONTRACT RUNTIME RUN DOCS EXAMPLES IMPORTS STUB_MISSING TIMEOUT OP FOR REFERENCE RTOL ATOL)
      if(keyword IN_LIST ARGV)
        list(APPEND skipped ${keyword})
      endif()
      unset(arg_${keyword})
    endforeach()
    set(comment "Verifying ${arg_TARGET} with --no-load, because ${why}: it is read, and nothing runs.")
    if(NOT skipped STREQUAL "")
      list(JOIN skipped ", " skipped)
      string(APPEND comment " Skipped: ${skipped}.")
    endif()
    message(STATUS "ortintrospect_verify: ${comment}")
  endif()
  foreach(keyword IN ITEMS ENTRY TIMEOUT)
    if(DEFINED arg_${keyword})
      string(TOLOWER "${keyword}" option)
      list(APPEND scanning "--${option}=${arg_${keyword}}")
    endif()
  endforeach()
  foreach(module IN LISTS arg_IMPORTS)
    list(APPEND scanning "--import=${module}")
  endforeach()
  foreach(model IN LISTS arg_EXAMPLES)
    cmake_path(ABSOLUTE_PATH model)
    list(APPEND scanning "--example=${model}")
    list(APPEND inputs "${model}")
  endforeach()
  if(arg_STUB_MISSING)
    list(APPEND scanning --stub-missing)
  endif()
  if(arg_ALLOW_NETWORK)
    list(APPEND scanning --allow-network)
  endif()
  foreach(folder IN LISTS arg_ALLOW_WRITE)
    cmake_path(ABSOLUTE_PATH folder)
    list(APPEND scanning "--allow-write=${folder}")
  endforeach()

  # Windows has no RPATH, which elsewhere leads to the libraries that the target links.
  set(command ${ortintrospect_COMMAND})
  get_target_property(is_imported "${arg_TARGET}" IMPORTED)
  if(WIN32 AND NOT reading AND NOT is_imported AND CMAKE_VERSION VERSION_GREATER_EQUAL 3.27)
    list(PREPEND command "${CMAKE_COMMAND}" -E env
      --modify "PATH=path_list_prepend:$<TARGET_RUNTIME_DLL_DIRS:${arg_TARGET}>" --)
  endif()

  set(verify ${command} verify ${scanning} ${reading})
  foreach(keyword IN ITEMS RUNTIME PLATFORM FOR RTOL ATOL)
    if(DEFINED arg_${keyword})
      string(TOLOWER "${keyword}" option)
      list(APPEND verify "--${option}=${arg_${keyword}}")
    endif()
  endforeach()
  if(DEFINED arg_REFERENCE)
    cmake_path(ABSOLUTE_PATH arg_REFERENCE)
    list(APPEND verify "--reference=${arg_REFERENCE}")
    list(APPEND inputs "${arg_REFERENCE}")
  endif()
  if(arg_RUN)
    list(APPEND verify --run)
  endif()
  if(DEFINED arg_DOCS)
    cmake_path(ABSOLUTE_PATH arg_DOCS)
    list(APPEND verify "--docs=${arg_DOCS}")
    list(APPEND inputs "${arg_DOCS}")
  endif()
  if(arg_STRICT)
    list(APPEND verify --strict)
  endif()
  foreach(waiver IN LISTS arg_WAIVE)
    list(APPEND verify "--waive=${waiver}")
  endforeach()
  foreach(pattern IN LISTS arg_OP)
    list(APPEND verify "--op=${pattern}")
  endforeach()
  foreach(folder IN ITEMS "${CMAKE_CURRENT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" "${CMAKE_SOURCE_DIR}")
    if(EXISTS "${folder}/pyproject.toml") # it may hold waivers
      list(APPEND inputs "${folder}/pyproject.toml")
    endif()
  endforeach()

  # A stamp rather than POST_BUILD, after whose failure Make deletes the library: the contract could then
  # never be rewritten from it.
  string(REPLACE "::" "_" name "${arg_TARGET}")
  set(stamp "${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${name}_verified$<CONFIG>.stamp")
  set(record_success COMMAND "${CMAKE_COMMAND}" -E touch "${stamp}")

  if(DEFINED arg_BASELINE)
    cmake_path(ABSOLUTE_PATH arg_BASELINE)
    list(APPEND verify "--baseline=${arg_BASELINE}")
    _ortintrospect_depend_on(arg_BASELINE "Write it with `ortintrospect verify LIB --json`.")
  endif()

  if(DEFINED arg_CONTRACT)
    cmake_path(ABSOLUTE_PATH arg_CONTRACT)
    list(APPEND verify "--against=${arg_CONTRACT}")
    _ortintrospect_depend_on(arg_CONTRACT "Build the target ${name}_update_contract to write it.")
    set(kept_results "")
    if(EXISTS "${arg_CONTRACT}") # One that has results keeps them.
      file(STRINGS "${arg_CONTRACT}" kept_results REGEX "\"results\": *\\[" LIMIT_COUNT 1)
      set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${arg_CONTRACT}")
    endif()
    if(arg_RUN OR DEFINED arg_FOR OR DEFINED arg_REFERENCE OR NOT kept_results STREQUAL "")
      list(APPEND scanning --run)
    endif()
    if(arg_KEEP_EXAMPLES)
      list(APPEND scanning --keep-examples)
    endif()
    add_custom_target("${name}_update_contract"
      COMMAND ${command} scan ${scanning} "--output=${arg_CONTRACT}"
      WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
      COMMENT "Rewriting the contract of ${arg_TARGET}"
      VERBATIM)
    add_dependencies("${name}_update_contract" "${arg_TARGET}")
  endif()

  add_custom_command(
    OUTPUT "${stamp}"
    COMMAND "${CMAKE_COMMAND}" -E rm -f "${stamp}"
    COMMAND ${verify}
    ${record_success}
    DEPENDS ${inputs}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "${comment}"
    VERBATIM)
  add_custom_target("${name}_verify" ALL DEPENDS "${stamp}")

  add_test(NAME "${name}_verify" COMMAND ${verify} WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  cmake_language(DEFER CALL enable_testing) # inside a function it would end with the function
endfunction()
