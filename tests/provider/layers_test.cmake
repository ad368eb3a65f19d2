# cmake -DSCRATCH=FOLDER -P layers_test.cmake: the check of the layers passes what they allow, and
# names what they do not.
function(expect source header complaint)
  file(REMOVE_RECURSE ${SCRATCH})
  file(WRITE ${SCRATCH}/${source} "#include \"${header}\"\n")
  execute_process(RESULT_VARIABLE status ERROR_VARIABLE errors
    COMMAND ${CMAKE_COMMAND} -DROOT=${SCRATCH} -P ${CMAKE_CURRENT_LIST_DIR}/../../cmake/check_layers.cmake)
  if(NOT errors MATCHES "${complaint}" OR (status EQUAL 0 AND errors))
    message(SEND_ERROR "${source} with ${header}: status ${status}, ${errors}")
  endif()
endfunction()

expect(master/a.cc core/base/a.h "^$")
expect(worker/allreduce/a.cc ps/a.h "^$")
expect(worker/a.cc ps/a.h "worker/a.cc includes ps/a.h")
expect(master/a.h model/layers/a.h "master/a.h includes model/layers/a.h")
expect(core/base/a.cc core/job/a.h "core/base/a.cc includes core/job/a.h")
