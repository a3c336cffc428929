# Compiles rules/*.rules into tg_core.
file(GLOB rule_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/rules/*.rules)
add_custom_command(OUTPUT ${PROJECT_BINARY_DIR}/rule_files.c
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=${PROJECT_BINARY_DIR}/rule_files.c
          -P ${CMAKE_CURRENT_LIST_DIR}/embed_rules.cmake
  DEPENDS ${rule_files} ${CMAKE_CURRENT_LIST_DIR}/embed_rules.cmake VERBATIM)
target_sources(tg_core PRIVATE ${PROJECT_BINARY_DIR}/rule_files.c)
