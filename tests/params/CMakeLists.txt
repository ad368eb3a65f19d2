holdfast_test(params SOURCES optimizer_test.cc LIBRARIES holdfast_params)
