find_package(ZLIB REQUIRED)

holdfast_test(data
  SOURCES row_groups_test.cc tables_test.cc
    dataset_test.cc features_test.cc ids_test.cc lanes_test.cc survey_test.cc
    boxes_test.cc dates_test.cc series_test.cc tfrecord_test.cc
    values_test.cc
    changes_test.cc folders_test.cc holdout_test.cc leaks_test.cc order_test.cc sampling_test.cc
  LIBRARIES holdfast_data holdfast_format_samples ZLIB::ZLIB)
