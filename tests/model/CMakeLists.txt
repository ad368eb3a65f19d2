holdfast_test(model
  SOURCES evaluation_test.cc export_test.cc graph_test.cc parameters_test.cc sample_jobs.cc
          trainable_test.cc
  LIBRARIES holdfast_model)
