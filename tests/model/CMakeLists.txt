holdfast_test(model
  SOURCES detection_test.cc evaluation_test.cc export_test.cc examples_test.cc graph_test.cc
          id_finder_test.cc image_layers_test.cc
          histogram_test.cc metrics_test.cc parameters_test.cc sample_jobs.cc
          table_layers_test.cc trainable_test.cc
          migration_test.cc pytorch_weights_test.cc sequence_layers_test.cc
  LIBRARIES holdfast_model)
target_compile_definitions(model_test PRIVATE HOLDFAST_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")
