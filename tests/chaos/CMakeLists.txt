holdfast_test(chaos
  SOURCES allreduce_test.cc teams_test.cc autoencoder_test.cc detector_test.cc
          async_test.cc bad_moment_test.cc disk_test.cc evaluation_test.cc half_push_test.cc host_loss_test.cc
          box_counts_test.cc clipping_test.cc compression_test.cc hostfile_test.cc images_test.cc
          incurable_test.cc launchers_test.cc mnist_test.cc network_test.cc
          relay.cc replica_loss_test.cc stranger_test.cc streaming_test.cc tables_test.cc
          tf_config_test.cc forecaster_test.cc
  LIBRARIES holdfast_format_samples holdfast_job_harness)
