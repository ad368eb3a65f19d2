set(MPI_CXX_SKIP_MPICXX ON)
find_package(Boost 1.81 REQUIRED CONFIG)
find_package(MPI REQUIRED COMPONENTS C)
find_package(nlohmann_json 3.11 REQUIRED)

holdfast_library(PRIVATE Boost::headers MPI::MPI_C nlohmann_json::nlohmann_json)
target_compile_definitions(holdfast_launch PRIVATE OMPI_SKIP_MPICXX)
