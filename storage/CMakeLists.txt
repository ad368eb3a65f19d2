find_package(CURL 7.85 REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

holdfast_library(storage
  SOURCES bucket_files.cc bucket_store.cc directory_lock.cc draft.cc file.cc files.cc lease.cc
          local_files.cc local_store.cc model_directory.cc object_log.cc scattered.cc secret_file.cc
          copy_file.cc url.cc
          write_behind.cc
          cloud/aws_credentials.cc cloud/aws_settings.cc cloud/bucket.cc cloud/gcs_bucket.cc
          cloud/google_credentials.cc cloud/http.cc cloud/s3_bucket.cc
          cloud/signing.cc cloud/surroundings.cc cloud/wire_text.cc
  PUBLIC holdfast_base
  PRIVATE CURL::libcurl OpenSSL::Crypto nlohmann_json::nlohmann_json)
