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
install(TARGETS tg_job LIBRARY DESTINATION ${private})
install(DIRECTORY python/ DESTINATION ${private} FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)

# A job that may not write to the folder would otherwise compile the layer at every start of Python.
# The bytecode goes by the source's hash, since packaging tools do not keep a file's time.
find_program(TG_PYTHON NAMES python3 python DOC "The Python that the installed layer gets bytecode for")
if(TG_PYTHON AND NOT SKBUILD)
  install(CODE "execute_process(COMMAND \"${TG_PYTHON}\" -m compileall -q -f --invalidation-mode checked-hash
    \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${private}\")")
endif()
