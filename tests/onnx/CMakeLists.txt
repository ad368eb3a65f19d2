# What an export computes is tested with ONNX Runtime, in tests/peers.
holdfast_test(onnx SOURCES export_test.cc LIBRARIES holdfast_job_harness holdfast_onnx)
add_dependencies(onnx_test holdfast-samples)
target_compile_definitions(onnx_test PRIVATE HOLDFAST_SAMPLES="$<TARGET_FILE:holdfast-samples>")
