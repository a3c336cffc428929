# tg::uv, tg::jansson, tg::deflate and tg::pcre2.
find_package(PkgConfig REQUIRED)
foreach(pair uv=libuv jansson=jansson deflate=libdeflate pcre2=libpcre2-8)
  string(REPLACE "=" ";" pair ${pair})
  list(GET pair 0 name)
  list(GET pair 1 module)
  pkg_check_modules(${name} REQUIRED IMPORTED_TARGET GLOBAL ${module})
  add_library(tg::${name} ALIAS PkgConfig::${name})
endforeach()
