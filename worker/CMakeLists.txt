holdfast_library(worker
  SOURCES async_trainer.cc engine.cc evaluator.cc host_team.cc illustrator.cc prefetcher.cc
          stopwatch.cc sync_trainer.cc weights_window.cc worker.cc
  PUBLIC holdfast_collectives holdfast_fault holdfast_data holdfast_model holdfast_report)
