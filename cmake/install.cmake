# The component `runtime` is what the Debian package holds. `development` is the CMake package that
# docs/extending.md describes: CMake's own export would make the user find every header-only library
# too, and would record this machine's paths.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# From the top layer down, which is the order to link them in.
holdfast_targets_of(HOLDFAST_ARCHIVES ${HOLDFAST_LAYERS})
list(REMOVE_ITEM HOLDFAST_ARCHIVES holdfast_native)
list(REVERSE HOLDFAST_ARCHIVES)
set(HOLDFAST_ARCHIVE_DIR ${CMAKE_INSTALL_LIBDIR}/holdfast)

# It must still find libraries that are not the system's.
set_target_properties(holdfast PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
file(RELATIVE_PATH way_to_modules /${CMAKE_INSTALL_BINDIR} /${HOLDFAST_ARCHIVE_DIR})
set_property(TARGET holdfast APPEND PROPERTY INSTALL_RPATH $ORIGIN/${way_to_modules})
add_dependencies(holdfast modules)
get_property(modules GLOBAL PROPERTY HOLDFAST_MODULES)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME runtime)
install(TARGETS holdfast)
install(TARGETS ${modules} DESTINATION ${HOLDFAST_ARCHIVE_DIR})
install(FILES ${HOLDFAST_ARROW_LIBRARIES} DESTINATION ${HOLDFAST_ARCHIVE_DIR})
install(FILES ${HOLDFAST_ARROW_NOTICES} DESTINATION ${CMAKE_INSTALL_DOCDIR}/arrow)
# Laid out as in the source, so that the links between them hold.
install(FILES README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN __pycache__ EXCLUDE)
install(FILES launch/holdfast.sbatch launch/tfjob.yaml launch/mpijob.yaml launch/Dockerfile
        DESTINATION ${CMAKE_INSTALL_DOCDIR}/launch)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME development)
install(TARGETS ${HOLDFAST_ARCHIVES} DESTINATION ${HOLDFAST_ARCHIVE_DIR})
install(DIRECTORY include/holdfast TYPE INCLUDE)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/holdfast)
configure_package_config_file(cmake/holdfast-config.cmake.in package/holdfast-config.cmake
  INSTALL_DESTINATION ${package_dir}
  PATH_VARS CMAKE_INSTALL_INCLUDEDIR HOLDFAST_ARCHIVE_DIR)
# The interface only grows.
write_basic_package_version_file(package/holdfast-config-version.cmake
  COMPATIBILITY AnyNewerVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_dir})
