# Compiles the report's style sheet into tg_core, with the hash by which the page's Content-Security-Policy
# allows it. The text goes in as bytes, because MSVC limits the length of a string literal.
set(sheet ${PROJECT_SOURCE_DIR}/src/report/page.css)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sheet})
file(READ ${sheet} style)
string(REPLACE "\r" "" style "${style}") # as a browser does before it hashes
string(HEX "${style}" style_bytes)
string(REGEX REPLACE "(................................................)" "\\1\n" style_bytes "${style_bytes}")
string(REGEX REPLACE "([0-9a-f][0-9a-f])" "0x\\1," style_bytes "${style_bytes}")

# In base64, three hexadecimal digits make two letters.
string(SHA256 digest "${style}")
set(letters ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/)
set(style_hash "")
foreach(at RANGE 0 63 3)
  string(SUBSTRING "${digest}00" ${at} 3 digits)
  foreach(shift 6 0)
    math(EXPR index "(0x${digits} >> ${shift}) & 63")
    string(SUBSTRING ${letters} ${index} 1 letter)
    string(APPEND style_hash ${letter})
  endforeach()
endforeach()
string(SUBSTRING ${style_hash} 0 43 style_hash)

file(CONFIGURE OUTPUT page_style.c CONTENT "const unsigned char tg_page_style[] = {\n${style_bytes}0};
const char tg_page_style_hash[] = \"${style_hash}=\";\n")
target_sources(tg_core PRIVATE ${PROJECT_BINARY_DIR}/page_style.c)
