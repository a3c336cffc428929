# The manual page and the shells' completions. The program writes them from its own tables of options, so a cross
# build, which cannot run it, goes without; so does Windows, which has no place for them. `trainguard manual` and
# `trainguard completions` print the same anywhere.
if(CMAKE_CROSSCOMPILING OR WIN32)
  return()
endif()

macro(tg_document folder name)
  add_custom_command(OUTPUT share/${folder}/${name} DEPENDS trainguard VERBATIM
    COMMAND ${CMAKE_COMMAND} -E make_directory share/${folder}
    COMMAND trainguard ${ARGN} > share/${folder}/${name})
  install(FILES ${PROJECT_BINARY_DIR}/share/${folder}/${name} DESTINATION ${data}share/${folder})
  list(APPEND documents share/${folder}/${name})
endmacro()

tg_document(man/man1 trainguard.1 manual)
tg_document(bash-completion/completions trainguard.bash completions bash)
tg_document(zsh/site-functions _trainguard completions zsh)
tg_document(fish/vendor_completions.d trainguard.fish completions fish)
add_custom_target(tg_manual ALL DEPENDS ${documents})
