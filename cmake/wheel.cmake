# The component `wheel`: what the wheel holds besides python/holdfast. It is installed only when it is
# asked for by name.
set_target_properties(holdfast_python PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
# The modules lie beside them.
set_property(TARGET holdfast holdfast_python APPEND PROPERTY INSTALL_RPATH $ORIGIN)
add_dependencies(holdfast_python modules)
install(TARGETS holdfast holdfast_python holdfast_arrow holdfast_mpi DESTINATION holdfast/_bin
        COMPONENT wheel EXCLUDE_FROM_ALL)
if(HOLDFAST_HAS_CUDA)
  # NVIDIA's libraries come in wheels of their own, which PyTorch depends on.
  foreach(folder cu13 cudnn nccl)
    set_property(TARGET holdfast_cuda holdfast_nccl APPEND
                 PROPERTY INSTALL_RPATH $ORIGIN/../../nvidia/${folder}/lib)
  endforeach()
  install(TARGETS holdfast_cuda holdfast_nccl DESTINATION holdfast/_bin
          COMPONENT wheel EXCLUDE_FROM_ALL)
endif()
install(FILES ${HOLDFAST_ARROW_NOTICES} DESTINATION holdfast/_bin/arrow
        COMPONENT wheel EXCLUDE_FROM_ALL)
# pip's pyarrow lasts only as long as the build. In scripts/wheel, auditwheel brings the libraries.
if(SKBUILD)
  install(FILES ${HOLDFAST_ARROW_LIBRARIES} DESTINATION holdfast/_bin COMPONENT wheel EXCLUDE_FROM_ALL)
endif()

configure_file(python/wheel/holdfast.sh wheel_command/holdfast @ONLY)
# scikit-build-core makes the wheel's scripts of this folder, which lies beside the prefix.
install(PROGRAMS ${PROJECT_BINARY_DIR}/wheel_command/holdfast DESTINATION ../scripts
        COMPONENT wheel EXCLUDE_FROM_ALL)
