# The libraries, from the bottom up, and those that each may use. A library is a folder with its
# subfolders, less those that are listed here themselves, and is called holdfast_LASTPART.
# Every build checks the includes against this list.
set(HOLDFAST_LAYERS "")
macro(holdfast_layer folder)
  list(APPEND HOLDFAST_LAYERS ${folder})
  cmake_parse_arguments(layer "" "" USES ${ARGN})
  set(HOLDFAST_USES_${folder} ${layer_USES})
endmacro()

holdfast_layer(core/base)
holdfast_layer(core/math          USES core/base)
holdfast_layer(core/job           USES core/math)
holdfast_layer(core/net           USES core/base)
holdfast_layer(core/http          USES core/net)
holdfast_layer(core/storage       USES core/base)
holdfast_layer(core/params        USES core/job)
holdfast_layer(core/provider      USES core/params core/storage)
holdfast_layer(core/protocol      USES core/net core/provider)

holdfast_layer(compute            USES core/math)

holdfast_layer(collectives        USES core/protocol)
holdfast_layer(report             USES core/http core/protocol)
holdfast_layer(checkpoint         USES report)
holdfast_layer(fault              USES checkpoint)

# The built-in provider. Only cli/, launch/, python/ and serve/ may use it.
holdfast_layer(model/api          USES core/base)
holdfast_layer(data               USES core/provider model/api)
holdfast_layer(model              USES checkpoint compute data)
holdfast_layer(model/predict      USES model)
holdfast_layer(model/onnx         USES model/predict)

holdfast_layer(master             USES fault)
holdfast_layer(ps                 USES checkpoint)
holdfast_layer(worker             USES checkpoint collectives)
holdfast_layer(worker/allreduce   USES ps worker)

holdfast_layer(launch/supervisor  USES master worker/allreduce compute)
holdfast_layer(launch             USES launch/supervisor model)
holdfast_layer(serve              USES core/http model/predict)

holdfast_layer(cli                USES launch model/onnx serve)
holdfast_layer(python/native      USES launch model/predict)
