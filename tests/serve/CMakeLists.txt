# The routes and the models are tested with real clients, in tests/peers/test_serving.py.
holdfast_test(serve SOURCES serve_test.cc LIBRARIES holdfast_serve)
