# tg_options: the flags that all our own code is compiled with.
add_library(tg_options INTERFACE)
target_include_directories(tg_options INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(tg_options INTERFACE TG_VERSION="${PROJECT_VERSION}")
target_compile_options(tg_options INTERFACE -Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes
  -Wmissing-prototypes -Wformat=2 -ffunction-sections -fdata-sections $<$<BOOL:${TG_WERROR}>:-Werror>)
target_link_options(tg_options INTERFACE -Wl,--gc-sections)

set(TG_OS linux)
find_package(Threads REQUIRED)
target_compile_definitions(tg_options INTERFACE _GNU_SOURCE _FILE_OFFSET_BITS=64)
target_link_libraries(tg_options INTERFACE Threads::Threads ${CMAKE_DL_LIBS} m)

if(TG_SANITIZE)
  target_compile_options(tg_options INTERFACE -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_link_options(tg_options INTERFACE -fsanitize=address,undefined)
endif()
