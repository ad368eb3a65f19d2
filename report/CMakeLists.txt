find_package(Boost 1.81 REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(spdlog REQUIRED)

holdfast_library(report
  SOURCES console.cc event.cc log_file.cc meter.cc result.cc score_notes.cc status.cc
  PUBLIC holdfast_base holdfast_storage
  PRIVATE nlohmann_json::nlohmann_json spdlog::spdlog)

# The page, TensorBoard's files and the master's web server.
foreach(kind IN ITEMS css js html)
  file(READ page/page.${kind} page_${kind})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/page.${kind})
endforeach()
string(CONFIGURE "${page_html}" page_html @ONLY)
string(REGEX REPLACE "HISTORY_GOES_HERE.*" "" page_head "${page_html}")
string(REGEX REPLACE ".*HISTORY_GOES_HERE" "" page_tail "${page_html}")
configure_file(page.cc.in page.cc @ONLY)
target_sources(holdfast_report PRIVATE
  bottleneck.cc dashboard.cc history.cc history_json.cc ${CMAKE_CURRENT_BINARY_DIR}/page.cc
  page_port.cc page_server.cc prometheus.cc site.cc tensorboard.cc)
target_link_libraries(holdfast_report PRIVATE holdfast_data holdfast_net Boost::headers OpenSSL::Crypto)
