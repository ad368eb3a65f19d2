set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS C)
find_package(nlohmann_json REQUIRED)

holdfast_library(launch
  SOURCES assignment.cc child_processes.cc claim.cc contact.cc donor.cc foreign_weights.cc
          devices.cc gpu_defaults.cc gpu_trial.cc host.cc host_job.cc hostfile.cc joining.cc
          launchers.cc memory.cc mpi_world.cc mpirun.cc positive_class.cc post.cc preflight.cc pytorch_order.cc
          replica.cc spool.cc stored_job.cc strategy.cc supervise.cc supervisor.cc train.cc vigil.cc
          inherited_features.cc rate_check.cc scoring.cc seen_rows.cc strangers.cc warm_start.cc
  PUBLIC holdfast_allreduce holdfast_master holdfast_ps holdfast_worker holdfast_job
  PRIVATE MPI::MPI_C nlohmann_json::nlohmann_json)
target_sources(holdfast_launch PRIVATE channels.cc handover.cc metric_report.cc platform.cc
                                       sagemaker.cc srun.cc training_checks.cc)
target_compile_definitions(holdfast_launch PRIVATE OMPI_SKIP_MPICXX
                                           PUBLIC HOLDFAST_VERSION="${PROJECT_VERSION}")
