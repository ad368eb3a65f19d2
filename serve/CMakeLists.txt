find_package(Boost 1.81 REQUIRED CONFIG)

holdfast_library(PRIVATE Boost::headers)
