# Writes OUTPUT, a C file that holds every *.rules of FOLDER in TABLE. Run with `cmake -P`.
# The text goes in as bytes, because MSVC limits the length of a string literal.
file(GLOB paths ${FOLDER}/*.rules)
set(arrays "")
set(table "")
foreach(path ${paths})
  get_filename_component(name ${path} NAME)
  string(MAKE_C_IDENTIFIER ${name} symbol)
  file(READ ${path} hex HEX)
  string(REGEX REPLACE "(................................................)" "\\1\n" hex "${hex}")
  string(REGEX REPLACE "([0-9a-f][0-9a-f])" "0x\\1," hex "${hex}")
  string(APPEND arrays "static const unsigned char ${symbol}[] = {\n${hex}0};\n")
  string(APPEND table "    {\"${name}\", (const char *)${symbol}},\n")
endforeach()
file(WRITE ${OUTPUT}
  "#include \"rules/rules.h\"\n${arrays}const tg_rule_file ${TABLE}[] = {\n${table}    {0, 0}};\n")
