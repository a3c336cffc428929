# tg::uv, tg::jansson, tg::deflate and tg::pcre2: the system's packages where it has them, else pinned
# sources, linked in. TG_BUNDLE takes the sources in any case.
set(downloads ${PROJECT_BINARY_DIR}/downloads)
if(DEFINED ENV{TG_DOWNLOADS})
  set(downloads $ENV{TG_DOWNLOADS})
endif()
set(TG_DOWNLOADS ${downloads} CACHE PATH "Where source archives are kept; fill it to build offline")
set(TG_DEBIAN_MIRROR https://deb.debian.org/debian CACHE STRING "The first place to ask for source archives")
set(TG_GITHUB_MIRROR https://github.com CACHE STRING "The second place to ask for source archives")

# Leaves `archive` with the hash of one of its sources, which follow as URL SHA256 URL SHA256...
function(tg_download archive)
  set(sources ${ARGN})
  if(EXISTS ${archive})
    file(SHA256 ${archive} hash)
    if(hash IN_LIST sources)
      return()
    endif()
    set(failures "  ${archive}: its SHA-256 is ${hash}, which is not the pinned one\n")
  endif()

  while(sources)
    list(POP_FRONT sources url pinned)
    message(STATUS "Downloading ${url}")
    file(DOWNLOAD ${url} ${archive}.part STATUS status TLS_VERIFY ON INACTIVITY_TIMEOUT 20 TIMEOUT 120)
    list(POP_FRONT status code reason)
    if(code EQUAL 0)
      file(SHA256 ${archive}.part hash)
      if(hash STREQUAL pinned)
        file(RENAME ${archive}.part ${archive})
        return()
      endif()
      set(reason "its SHA-256 is ${hash}, which is not the pinned one")
    endif()
    file(REMOVE ${archive}.part)
    string(APPEND failures "  ${url}: ${reason}\n")
  endwhile()

  get_filename_component(name ${archive} NAME)
  execute_process(COMMAND sh ${PROJECT_SOURCE_DIR}/scripts/require.sh --command libraries
    OUTPUT_VARIABLE command)
  if(TG_BUNDLE)
    set(then "and build with -DTG_BUNDLE=OFF (with pip: TG_BUNDLE=OFF pip install ...).\n")
  endif()
  message(FATAL_ERROR "Cannot get ${name}:\n${failures}Install the system's packages instead:\n  ${command}"
    "${then}Or download it elsewhere, put it in a folder as ${name}, and name that folder in TG_DOWNLOADS.")
endfunction()

# Unpacks a pinned source into the build tree and adds it. Nothing of it is installed.
function(tg_add_source name version)
  set(archive ${TG_DOWNLOADS}/${name}-${version}.tar.gz)
  set(folder ${PROJECT_BINARY_DIR}/sources/${name}-${version})
  if(NOT EXISTS ${folder})
    tg_download(${archive} ${ARGN})
    file(REMOVE_RECURSE ${folder}.part)
    file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${folder}.part)
    file(GLOB top ${folder}.part/*)
    file(RENAME ${top} ${folder})
    file(REMOVE_RECURSE ${folder}.part)
  endif()

  # These settings end with this function, so they reach the dependencies alone.
  set(CMAKE_POLICY_VERSION_MINIMUM 3.5) # jansson asks for 3.1, which CMake 4 refuses
  set(CMAKE_POLICY_DEFAULT_CMP0063 NEW) # obey our visibility preset
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW) # let the variables below overrule option()
  set(CMAKE_POLICY_DEFAULT_CMP0091 NEW) # take our choice of MSVC runtime
  set(CMAKE_MESSAGE_LOG_LEVEL WARNING)
  set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)
  if(NOT MSVC)
    string(APPEND CMAKE_C_FLAGS " -w -ffunction-sections -fdata-sections")
  endif()
  set(JANSSON_WITHOUT_TESTS ON)
  foreach(option BUILD_SHARED_LIBS BUILD_TESTING LIBUV_BUILD_SHARED JANSSON_BUILD_DOCS JANSSON_EXAMPLES
      JANSSON_INSTALL PCRE2_BUILD_TESTS PCRE2_BUILD_PCRE2GREP PCRE2_SHOW_REPORT LIBDEFLATE_BUILD_SHARED_LIB
      LIBDEFLATE_BUILD_GZIP)
    set(${option} OFF)
  endforeach()
  set(PCRE2_STATIC_PIC ON)
  set(PCRE2_SUPPORT_JIT ON)
  add_subdirectory(${folder} ${PROJECT_BINARY_DIR}/dependencies/${name} EXCLUDE_FROM_ALL)
endfunction()

# Defines tg::NAME from the pkg-config MODULE, or else from TARGET of the SOURCES (URL SHA256...).
function(tg_dependency name)
  cmake_parse_arguments(PARSE_ARGV 1 the "" "MODULE;VERSION;TARGET" "SOURCES")
  if(PKG_CONFIG_FOUND AND NOT TG_BUNDLE)
    pkg_check_modules(system_${name} QUIET IMPORTED_TARGET GLOBAL ${the_MODULE})
  endif()
  if(TARGET PkgConfig::system_${name})
    message(STATUS "Using the system's ${name} ${system_${name}_VERSION}")
    add_library(tg::${name} ALIAS PkgConfig::system_${name})
    return()
  endif()

  message(STATUS "Building ${name} ${the_VERSION} from source")
  tg_add_source(${name} ${the_VERSION} ${the_SOURCES})
  add_library(tg::${name} INTERFACE IMPORTED GLOBAL) # the headers of an imported target raise no warnings
  target_link_libraries(tg::${name} INTERFACE ${the_TARGET})
  if(name STREQUAL "jansson") # its target names no headers
    target_include_directories(tg::${name} INTERFACE ${PROJECT_BINARY_DIR}/dependencies/${name}/include)
  endif()
endfunction()

if(NOT CMAKE_CROSSCOMPILING AND NOT WIN32)
  find_package(PkgConfig QUIET)
endif()

# The oldest versions accepted are the oldest that we test with.
# Debian comes first since its archives never change, while GitHub generates most of its own on request.
set(debian ${TG_DEBIAN_MIRROR}/pool/main)
set(github ${TG_GITHUB_MIRROR})
tg_dependency(uv MODULE libuv>=1.44 VERSION 1.50.0 TARGET uv_a SOURCES
  ${debian}/libu/libuv1/libuv1_1.50.0.orig.tar.gz
  ec9de6ecf2a780fd2afb3b007947d2cd57c3bb17f3b9e721a66774980d35cd4d
  ${github}/libuv/libuv/archive/v1.50.0.tar.gz
  b1ec56444ee3f1e10c8bd3eed16ba47016ed0b94fe42137435aaf2e0bd574579)
tg_dependency(jansson MODULE jansson>=2.14 VERSION 2.14 TARGET jansson SOURCES
  ${debian}/j/jansson/jansson_2.14.orig.tar.gz
  c739578bf6b764aa0752db9a2fdadcfe921c78f1228c7ec0bb47fa804c55d17b
  ${github}/akheron/jansson/archive/v2.14.tar.gz
  c739578bf6b764aa0752db9a2fdadcfe921c78f1228c7ec0bb47fa804c55d17b)
tg_dependency(deflate MODULE libdeflate>=1.14 VERSION 1.23 TARGET libdeflate_static SOURCES
  ${debian}/libd/libdeflate/libdeflate_1.23.orig.tar.gz
  1ab18349b9fb0ce8a0ca4116bded725be7dcbfa709e19f6f983d99df1fb8b25f
  ${github}/ebiggers/libdeflate/archive/v1.23.tar.gz
  1ab18349b9fb0ce8a0ca4116bded725be7dcbfa709e19f6f983d99df1fb8b25f)
tg_dependency(pcre2 MODULE libpcre2-8>=10.42 VERSION 10.46 TARGET pcre2-8-static SOURCES
  ${debian}/p/pcre2/pcre2_10.46.orig.tar.gz
  8d28d7f2c3b970c3a4bf3776bcbb5adfc923183ce74bc8df1ebaad8c1985bd07
  ${github}/PCRE2Project/pcre2/releases/download/pcre2-10.46/pcre2-10.46.tar.gz
  8d28d7f2c3b970c3a4bf3776bcbb5adfc923183ce74bc8df1ebaad8c1985bd07)
