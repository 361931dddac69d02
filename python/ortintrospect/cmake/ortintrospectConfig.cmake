# find_package(ortintrospect CONFIG REQUIRED) finds the command, and defines ortintrospect_verify().

if(CMAKE_VERSION VERSION_LESS 3.20)
  set(ortintrospect_FOUND FALSE)
  set(ortintrospect_NOT_FOUND_MESSAGE "ortintrospect needs CMake 3.20 or later.")
  return()
endif()
cmake_policy(VERSION 3.20...3.25)

# The command must be that of this very installation: a build may know of several Pythons.
function(_ortintrospect_find_command)
  file(REAL_PATH "${CMAKE_CURRENT_FUNCTION_LIST_DIR}" here)
  set(candidates "")
  if(CMAKE_CURRENT_FUNCTION_LIST_DIR MATCHES "^(.*)/lib(64)?/(python[^/]+)/[a-z]+-packages/ortintrospect/cmake/?$")
    list(APPEND candidates "${CMAKE_MATCH_1}/bin/${CMAKE_MATCH_3}" "${CMAKE_MATCH_1}/bin/python")
  elseif(CMAKE_CURRENT_FUNCTION_LIST_DIR MATCHES "^(.*)/[Ll]ib/site-packages/ortintrospect/cmake/?$")
    list(APPEND candidates "${CMAKE_MATCH_1}/Scripts/python.exe" "${CMAKE_MATCH_1}/python.exe")
  endif()
  list(APPEND candidates ${Python_EXECUTABLE} ${Python3_EXECUTABLE} ${PYTHON_EXECUTABLE})
  foreach(program IN ITEMS ortintrospect python3 python)
    find_program(_ortintrospect_program "${program}" NO_CMAKE_FIND_ROOT_PATH) # it runs on the build machine
    list(APPEND candidates "${_ortintrospect_program}")
    unset(_ortintrospect_program CACHE)
  endforeach()

  foreach(command IN LISTS candidates)
    if(NOT command MATCHES "/ortintrospect(\\.exe)?$")
      list(APPEND command -m ortintrospect)
    endif()
    execute_process(
      COMMAND ${command} --cmakedir
      RESULT_VARIABLE status OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    if(status EQUAL 0 AND IS_DIRECTORY "${folder}")
      file(REAL_PATH "${folder}" folder)
      if(folder STREQUAL here)
        # Cached, because a later build may configure again with another PATH.
        set(ortintrospect_COMMAND "${command}" CACHE STRING "How to run ortintrospect" FORCE)
        set(_ortintrospect_found "${command};${CMAKE_CURRENT_FUNCTION_LIST_DIR}" CACHE INTERNAL "")
        return()
      endif()
    endif()
  endforeach()
endfunction()

# What we found for another ortintrospect_DIR is dropped; what the user set is kept.
set(_ortintrospect_before "${_ortintrospect_found}")
list(POP_BACK _ortintrospect_before _ortintrospect_folder)
if(ortintrospect_COMMAND STREQUAL _ortintrospect_before AND NOT _ortintrospect_folder STREQUAL CMAKE_CURRENT_LIST_DIR)
  unset(ortintrospect_COMMAND CACHE)
endif()
unset(_ortintrospect_before)
unset(_ortintrospect_folder)

if(NOT ortintrospect_COMMAND)
  _ortintrospect_find_command()
endif()
if(NOT ortintrospect_COMMAND)
  set(ortintrospect_FOUND FALSE)
  string(CONCAT ortintrospect_NOT_FOUND_MESSAGE
    "No Python that was tried has the ortintrospect in ${CMAKE_CURRENT_LIST_DIR}. "
    "Set Python_EXECUTABLE to the one that has, or ortintrospect_COMMAND to the program.")
  return()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/ortintrospectVerify.cmake")
