holdfast_test(storage SOURCES storage_test.cc LIBRARIES holdfast_storage)
