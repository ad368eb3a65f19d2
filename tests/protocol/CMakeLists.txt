holdfast_test(protocol SOURCES codec_test.cc held_lanes_test.cc LIBRARIES holdfast_protocol)
