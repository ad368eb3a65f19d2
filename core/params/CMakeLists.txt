find_package(Boost 1.81 REQUIRED CONFIG)

holdfast_library(PRIVATE Boost::headers)
target_compile_options(holdfast_params PRIVATE -fopenmp-simd)
