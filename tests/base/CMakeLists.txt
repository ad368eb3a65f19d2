holdfast_test(base SOURCES base_test.cc LIBRARIES holdfast_base)
