// Preloaded into a rank, it appends what the rank tells the others to the file mpi-traffic.

#include <mpi.h>

#include <fstream>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int MPI_Allgatherv(const void* sendbuf, int sendcount, MPI_Datatype sendtype,
                              void* recvbuf, const int recvcounts[], const int displs[],
                              MPI_Datatype recvtype, MPI_Comm comm) {
  std::ofstream("mpi-traffic", std::ios::app).write(static_cast<const char*>(sendbuf), sendcount);
  return PMPI_Allgatherv(sendbuf, sendcount, sendtype, recvbuf, recvcounts, displs, recvtype, comm);
}
