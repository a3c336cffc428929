# Compiles the *.rules files of a folder into tg_core, as the table tg_NAME.
function(tg_embed_rules folder name)
  file(GLOB rule_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.rules)
  add_custom_command(OUTPUT ${PROJECT_BINARY_DIR}/${name}.c
    COMMAND ${CMAKE_COMMAND} -DFOLDER=${PROJECT_SOURCE_DIR}/${folder} -DTABLE=tg_${name}
            -DOUTPUT=${PROJECT_BINARY_DIR}/${name}.c -P ${PROJECT_SOURCE_DIR}/cmake/embed_rules.cmake
    DEPENDS ${rule_files} ${PROJECT_SOURCE_DIR}/cmake/embed_rules.cmake VERBATIM)
  target_sources(tg_core PRIVATE ${PROJECT_BINARY_DIR}/${name}.c)
endfunction()

tg_embed_rules(rules rule_files)
tg_embed_rules(rules/remedies remedy_files)
set_source_files_properties(src/recover/conditions.c PROPERTIES COMPILE_DEFINITIONS TG_SYSTEM="${TG_OS}")
