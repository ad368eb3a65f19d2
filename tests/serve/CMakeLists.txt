# The routes and the models are tested with real clients, in tests/peers/test_serving*.py.
holdfast_test(serve SOURCES model_loader_test.cc responder_pool_test.cc serve_test.cc
              LIBRARIES holdfast_serve)
target_compile_definitions(serve_test PRIVATE
  HOLDFAST_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
