cmake_minimum_required(VERSION 3.18)
project(miter VERSION 0.1.0 LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_FLAGS_RELEASE "-O3 -g1")
set(CMAKE_C_FLAGS_DEBUG "-O1 -g1")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Java never fuses a multiply with an add, so Spark's floating-point answers need contraction off.
add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers
                    -Werror=implicit-function-declaration -Werror=incompatible-pointer-types
                    -fno-strict-aliasing -fno-math-errno -ffp-contract=off)
add_compile_definitions(_GNU_SOURCE MITER_VERSION="${PROJECT_VERSION}")
include(cmake/sanitizers.cmake)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET
  libbrotlidec
  libdeflate
  liblz4
  libpcre2-8
  libutf8proc
  libxxhash
  libzstd
  nettle
  sqlite3
)

file(GLOB_RECURSE ENGINE_SOURCES CONFIGURE_DEPENDS src/*.c)
list(FILTER ENGINE_SOURCES EXCLUDE REGEX "/src/(cli|connect)/")
add_library(engine STATIC ${ENGINE_SOURCES})
target_include_directories(engine PUBLIC src include)
target_link_libraries(engine PUBLIC PkgConfig::LIBRARIES Threads::Threads m ${CMAKE_DL_LIBS})

# Only the headers: src/func/xml.c loads the library when a query needs it.
pkg_check_modules(XML REQUIRED libxml-2.0)
file(GLOB XML_SOURCES CONFIGURE_DEPENDS src/func/xml*.c)
list(TRANSFORM XML_INCLUDE_DIRS PREPEND -isystem)
set_source_files_properties(${XML_SOURCES} PROPERTIES COMPILE_OPTIONS "${XML_INCLUDE_DIRS}")

# Likewise for src/profile/page_server.c.
pkg_check_modules(HTTP REQUIRED libmicrohttpd)
file(GLOB WEB_FILES CONFIGURE_DEPENDS src/profile/web/*)
set_source_files_properties(src/profile/page.c PROPERTIES OBJECT_DEPENDS "${WEB_FILES}")

# Likewise: src/storage/library.c loads these for the first path on S3 or HDFS.
pkg_check_modules(STORES REQUIRED libcurl expat jansson)
file(GLOB STORAGE_SOURCES CONFIGURE_DEPENDS src/storage/*.c)
list(TRANSFORM STORES_INCLUDE_DIRS PREPEND -isystem)
set_source_files_properties(${STORAGE_SOURCES} PROPERTIES COMPILE_OPTIONS "${STORES_INCLUDE_DIRS}")

find_program(PROTOC_C protoc-c REQUIRED)
set(MESSAGE_SOURCES plans.pb-c.c calls.pb-c.c)
add_custom_command(OUTPUT ${MESSAGE_SOURCES} plans.pb-c.h calls.pb-c.h
  COMMAND ${PROTOC_C} --c_out=. -I${PROJECT_SOURCE_DIR}/src/connect plans.proto calls.proto
  DEPENDS src/connect/plans.proto src/connect/calls.proto)
add_custom_target(messages DEPENDS ${MESSAGE_SOURCES})
# So that `miter run` works from the build folder.
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python ${PROJECT_BINARY_DIR}/python SYMBOLIC)

pkg_check_modules(PROGRAM_LIBRARIES REQUIRED IMPORTED_TARGET libedit libnghttp2 libprotobuf-c)
file(GLOB CONNECT_SOURCES CONFIGURE_DEPENDS src/connect/*.c)
add_library(connect STATIC ${CONNECT_SOURCES} ${MESSAGE_SOURCES})
add_dependencies(connect messages)
target_include_directories(connect SYSTEM PUBLIC ${PROJECT_BINARY_DIR})
target_link_libraries(connect PUBLIC engine PkgConfig::PROGRAM_LIBRARIES)

file(GLOB PROGRAM_SOURCES CONFIGURE_DEPENDS src/cli/*.c)
add_executable(miter ${PROGRAM_SOURCES})
target_link_libraries(miter connect engine)
# Loading these as shared libraries takes a third of a short query's time. Those without an archive stay shared.
option(MITER_LINK_ARCHIVES "Link small libraries into the program" ON)
if(MITER_LINK_ARCHIVES)
  foreach(name brotlidec brotlicommon deflate lz4 pcre2-8 utf8proc zstd sqlite3 nghttp2 protobuf-c edit tinfo bsd md)
    find_library(ARCHIVE_${name} lib${name}.a)
    if(ARCHIVE_${name})
      list(APPEND ARCHIVES ${ARCHIVE_${name}})
    endif()
  endforeach()
  target_link_libraries(miter ${ARCHIVES})
  target_link_options(miter PRIVATE -Wl,--as-needed)
endif()

# The linker takes from the engine what the public functions need.
add_library(shared SHARED src/session/api.c src/session/task_api.c)
target_link_libraries(shared PRIVATE engine)
set_target_properties(shared PROPERTIES OUTPUT_NAME miter VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

include(GNUInstallDirs)
file(RELATIVE_PATH PKG_CONFIG_TO_PREFIX /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
configure_file(cmake/miter.pc.in miter.pc @ONLY)
if(SKBUILD)
  install(TARGETS miter DESTINATION ${SKBUILD_SCRIPTS_DIR})
  install(FILES $<TARGET_FILE:shared> DESTINATION miter RENAME libmiter.so)
else()
  install(TARGETS miter shared)
  install(FILES include/miter.h TYPE INCLUDE)
  install(FILES ${PROJECT_BINARY_DIR}/miter.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
  install(DIRECTORY python/miter DESTINATION share/miter/python FILES_MATCHING PATTERN "*.py" PATTERN __pycache__ EXCLUDE)
endif()

add_executable(sql_tests EXCLUDE_FROM_ALL tests/runner/sql_tests.c)
target_link_libraries(sql_tests engine)

file(GLOB UNIT_TESTS CONFIGURE_DEPENDS tests/unit/*_test.c)
add_custom_target(unit_tests)
foreach(source ${UNIT_TESTS})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} engine cmocka snappy)
  add_dependencies(unit_tests ${name})
endforeach()

# tests/fuzz/connect.c stands in for the gRPC server, so the linker leaves that out.
file(GLOB FUZZ_SOURCES CONFIGURE_DEPENDS tests/fuzz/*.c)
if(MITER_FUZZ)
  list(FILTER FUZZ_SOURCES EXCLUDE REGEX "/replay.c$")
endif()
add_executable(fuzz EXCLUDE_FROM_ALL ${FUZZ_SOURCES})
target_link_libraries(fuzz connect snappy)
target_link_options(fuzz PRIVATE -Wl,--wrap=memory_acquire $<$<BOOL:${MITER_FUZZ}>:-fsanitize=fuzzer>)

file(GLOB FAULT_SOURCES CONFIGURE_DEPENDS tests/faults/*.c)
add_executable(fault_tests EXCLUDE_FROM_ALL ${FAULT_SOURCES})
target_link_libraries(fault_tests engine)
