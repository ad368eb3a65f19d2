holdfast_test(protocol SOURCES codec_test.cc LIBRARIES holdfast_protocol)
