# find_package(trainguard) gives the target trainguard::trainguard, wherever the prefix has been moved to.
if(NOT TARGET trainguard::trainguard)
  get_filename_component(_trainguard_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(trainguard::trainguard SHARED IMPORTED)
  set_target_properties(trainguard::trainguard PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_trainguard_prefix}/include"
    IMPORTED_LOCATION "${_trainguard_prefix}/lib/trainguard/$<TARGET_FILE_NAME:tg_job>"
    IMPORTED_IMPLIB "${_trainguard_prefix}/lib/trainguard/$<TARGET_LINKER_FILE_NAME:tg_job>")
  unset(_trainguard_prefix)
endif()
