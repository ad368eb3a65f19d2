# cmake -DROOT=FOLDER -P check_layers.cmake: fails if a source includes a header of a library that
# cmake/layers.cmake does not let it use, directly or through others.
cmake_minimum_required(VERSION 3.25)
include(${CMAKE_CURRENT_LIST_DIR}/layers.cmake)

# The longest listed folder that holds PATH, or nothing.
function(layer_of path result)
  while(path AND NOT path IN_LIST HOLDFAST_LAYERS)
    cmake_path(GET path PARENT_PATH path)
  endwhile()
  set(${result} "${path}" PARENT_SCOPE)
endfunction()

set(provider_layers data model model/api model/onnx model/predict)
set(provider_users cli launch python/native serve ${provider_layers})

foreach(layer IN LISTS HOLDFAST_LAYERS)
  set(allowed_${layer} ${layer})
  foreach(used IN LISTS HOLDFAST_USES_${layer})
    if(NOT DEFINED allowed_${used})
      message(SEND_ERROR "${layer} uses ${used}, which is not listed before it")
    elseif(used IN_LIST provider_users AND NOT layer IN_LIST provider_users)
      message(SEND_ERROR "${layer} uses ${used}, but must work with any provider")
    endif()
    list(APPEND allowed_${layer} ${allowed_${used}})
  endforeach()
  list(REMOVE_DUPLICATES allowed_${layer})

  file(GLOB_RECURSE sources RELATIVE ${ROOT} ${ROOT}/${layer}/*.h ${ROOT}/${layer}/*.cc
                                             ${ROOT}/${layer}/*.cu)
  foreach(source IN LISTS sources)
    layer_of(${source} owner)
    if(NOT owner STREQUAL layer)
      continue()
    endif()
    file(STRINGS ${ROOT}/${source} headers REGEX "^#include \"")
    list(TRANSFORM headers REPLACE "^#include \"([^\"]+)\".*" "\\1")
    foreach(header IN LISTS headers)
      layer_of(${header} used)
      # The public header is model/api's.
      if(header MATCHES "^include/")
        set(used model/api)
      endif()
      if(NOT used IN_LIST allowed_${layer})
        message(SEND_ERROR "${source} includes ${header}, which ${layer} may not use")
      endif()
    endforeach()
  endforeach()
endforeach()
