holdfast_test(checkpoint SOURCES checkpoint_test.cc rows_test.cc torch_model_test.cc
              LIBRARIES holdfast_checkpoint)
holdfast_test(live_weights SOURCES live_weights_test.cc LIBRARIES holdfast_checkpoint)
