find_package(Eigen3 REQUIRED NO_MODULE)
find_package(hwy REQUIRED)

holdfast_test(compute SOURCES bf16_test.cc image_ops_test.cc kernels_test.cc matmul_test.cc
                              sparse_matmul_test.cc
              LIBRARIES holdfast_compute Eigen3::Eigen hwy::hwy)

# scripts/test preloads it.
add_library(only_avx2 MODULE only_avx2.cc)
target_link_libraries(only_avx2 PRIVATE hwy::hwy)
