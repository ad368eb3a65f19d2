find_package(Boost 1.81 REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL 3 REQUIRED)

holdfast_library(serve
  SOURCES drawing.cc prediction_text.cc predictor.cc
  PUBLIC holdfast_fault)

# The prediction server.
target_sources(holdfast_serve PRIVATE
  body_file.cc file_records.cc http.cc http_connection.cc http_server.cc inputs.cc json_field.cc
  json_records.cc json_tree.cc media_type.cc responder.cc responder_pool.cc routes.cc site.cc)
target_link_libraries(holdfast_serve
  PUBLIC holdfast_net
  PRIVATE Boost::headers nlohmann_json::nlohmann_json OpenSSL::Crypto)
