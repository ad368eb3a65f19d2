find_package(ZLIB REQUIRED)

add_library(holdfast_test_support STATIC files.cc idx.cc)
target_link_libraries(holdfast_test_support PUBLIC holdfast_base PRIVATE ZLIB::ZLIB)
