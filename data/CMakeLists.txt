find_library(ISAL isal REQUIRED)

holdfast_library(data
  SOURCES
    damage_allowance.cc probability_packer.cc
    byte_stream.cc data_file.cc dataset.cc decoder.cc entries.cc format.cc holdout.cc
    id_packer.cc idx.cc idx_dataset.cc inflater.cc lane_plan.cc learning.cc listing.cc
    joined_sequences.cc packer.cc parallel.cc patterns.cc read_ahead.cc record_source.cc records.cc
    round_reader.cc sample.cc sample_check.cc streaming_dataset.cc survey.cc watched_files.cc
    window_cache.cc formats/idx_format.cc
  # It configures xxhash.h by a macro.
  ALONE id_maker.cc
  PUBLIC holdfast_job holdfast_storage
  PRIVATE ${ISAL})
target_compile_options(holdfast_data PRIVATE -fopenmp-simd)

target_sources(holdfast_data PRIVATE
  formats/example.cc formats/registry.cc formats/tfrecord.cc formats/tfrecord_frame.cc)

# What keeps a score true.
target_sources(holdfast_data PRIVATE checked_files.cc gap_learner.cc leaks.cc row_sketch.cc)

# Dates, and windows over series.
target_sources(holdfast_data PRIVATE
  calendar_packer.cc dates.cc series_dataset.cc series_rows.cc series_table.cc series_windows.cc)

# Tables, arrays and images.
find_package(FastFloat REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_library(UTF8PROC utf8proc REQUIRED)
target_sources(holdfast_data PRIVATE
  formats/encoding.cc formats/libsvm.cc formats/numbers.cc formats/row_reader.cc formats/table.cc
  formats/table_layout.cc formats/table_sample.cc formats/table_syntax.cc formats/text_file.cc
  formats/npy_array.cc formats/npy_header.cc formats/numpy.cc formats/zip.cc
  formats/image_file.cc formats/jpeg.cc formats/png.cc image.cc)
target_link_libraries(holdfast_data PRIVATE FastFloat::fast_float JPEG::JPEG PNG::PNG ${UTF8PROC})

# Boxes and their label maps.
target_sources(holdfast_data PRIVATE
  box_census.cc box_packer.cc formats/proto_text.cc label_map.cc)

# The user's own formats.
target_sources(holdfast_data PRIVATE formats/content_buffer.cc formats/custom_format.cc)
target_link_libraries(holdfast_data PRIVATE holdfast_api)

# What `bench/run decoding` times.
add_executable(decoding_bench EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/decoding.cc)
target_link_libraries(decoding_bench PRIVATE holdfast_data)
