# PREFIX/bin/trainguard, and the private folder PREFIX/lib/trainguard. The program looks for that folder by
# this relative path, so it does not follow the system's choice between lib and lib64.
if(SKBUILD)
  # pip puts a wheel's scripts in PREFIX/bin and its data in PREFIX, and compiles the Python files itself.
  set(programs ${SKBUILD_SCRIPTS_DIR})
  set(private ${SKBUILD_DATA_DIR}/lib/trainguard)
else()
  set(programs bin)
  set(private lib/trainguard)
  install(FILES LICENSE NOTICE DESTINATION share/doc/trainguard)
endif()

install(TARGETS trainguard RUNTIME DESTINATION ${programs})
install(TARGETS tg_job tg_inject LIBRARY DESTINATION ${private})
install(DIRECTORY python/ DESTINATION ${private} FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)

# A job that may not write bytecode (a read-only folder, PYTHONDONTWRITEBYTECODE) would otherwise compile the
# layer at every start of Python. It goes by the source's hash, since packaging tools do not keep a file's time.
find_program(TG_PYTHON NAMES python3 python DOC "The Python that the layer gets bytecode for")
if(TG_PYTHON AND NOT SKBUILD)
  set(compile -m compileall -q -f --invalidation-mode checked-hash)
  install(CODE "execute_process(COMMAND [[${TG_PYTHON}]] ${compile}
    \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${private}\")")

  file(GLOB_RECURSE sources ${PROJECT_SOURCE_DIR}/python/*.py)
  add_custom_command(OUTPUT bytecode.stamp DEPENDS ${sources} COMMENT "Compiling the Python layer" VERBATIM
    COMMAND ${TG_PYTHON} ${compile} ${layer} || ${CMAKE_COMMAND} -E true # it works without, too
    COMMAND ${CMAKE_COMMAND} -E touch bytecode.stamp)
  add_custom_target(tg_bytecode ALL DEPENDS bytecode.stamp)
endif()
