add_library(holdfast_onnx INTERFACE)
