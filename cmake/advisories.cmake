# Compiles rules/advisories.json into tg_core.
set(advisories ${PROJECT_SOURCE_DIR}/rules/advisories.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${advisories})
file(READ ${advisories} bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1,\n" bytes "${bytes}")
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/advisories_json.c
  CONTENT "const char tg_advisories_json[] = {\n${bytes}0};\n")
target_sources(tg_core PRIVATE ${PROJECT_BINARY_DIR}/advisories_json.c)
