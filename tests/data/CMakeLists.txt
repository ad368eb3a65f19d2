holdfast_test(data SOURCES dataset_test.cc LIBRARIES holdfast_data)
