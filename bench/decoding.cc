// decoding_bench JOB [KEY=VALUE]...: reads an epoch of the job's training data into batches, as a
// worker with all the lanes does, and trains nothing. It prints the records and the seconds as
// JSON.

#include <fmt/core.h>

#include <array>
#include <chrono>
#include <vector>

#include "core/base/error.h"
#include "core/job/job_file.h"
#include "data/dataset.h"
#include "data/survey.h"

namespace holdfast {
namespace {

std::uint64_t read_epoch(const Job& job) {
  std::vector<SliceRequest> lanes;
  lanes.reserve(job.train.slices);
  for (std::uint32_t lane = 0; lane < job.train.slices; ++lane) {
    lanes.push_back({.lane = lane_at(lane),
                     .lanes = job.train.slices,
                     .examples = job.train.batch_size / job.train.slices});
  }
  const std::unique_ptr<Dataset> data = open_dataset(job, Split::train);
  Batch batch;
  std::uint64_t records = 0;
  while (!lanes.empty()) {
    for (SliceRequest& lane : lanes) {
      lane.from = data->read(lane, batch);
      records += batch.size;
    }
    std::erase_if(lanes, [](const SliceRequest& lane) { return lane.from.dry; });
  }
  return records;
}

void run(const char* job_file, const std::vector<std::string>& settings) {
  Job job = load_job(job_file, settings);
  survey_data(job, std::array{Split::train});
  const auto began = std::chrono::steady_clock::now();
  const std::uint64_t records = read_epoch(job);
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
  fmt::print("{{\"records\": {}, \"seconds\": {}}}\n", records, took.count());
}

}  // namespace
}  // namespace holdfast

int main(int argc, char** argv) {
  try {
    if (argc < 2) throw holdfast::InputError("usage: decoding_bench JOB [KEY=VALUE]...");
    holdfast::run(argv[1], {argv + 2, argv + argc});
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
