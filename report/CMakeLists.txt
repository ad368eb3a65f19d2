find_package(nlohmann_json 3.11 REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(spdlog REQUIRED)

holdfast_library(PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto spdlog::spdlog)

# The page is compiled into the program.
foreach(kind IN ITEMS css js html)
  file(READ page/page.${kind} page_${kind})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/page.${kind})
endforeach()
string(CONFIGURE "${page_html}" page_html @ONLY)
string(REGEX REPLACE "HISTORY_GOES_HERE.*" "" page_head "${page_html}")
string(REGEX REPLACE ".*HISTORY_GOES_HERE" "" page_tail "${page_html}")
configure_file(page.cc.in page.cc @ONLY)
target_sources(holdfast_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page.cc)
