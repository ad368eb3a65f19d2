holdfast_library(master
  SOURCES capacity.cc checkpointer.cc coroner.cc departures.cc early_stopping.cc ending.cc examiner.cc
          exporter.cc finale.cc journal.cc ledger.cc
          master.cc monitor.cc overview.cc planner.cc plotter.cc profiler.cc reception.cc record.cc
          recoveries.cc referee.cc sitting.cc
  PUBLIC holdfast_fault holdfast_report holdfast_model)
