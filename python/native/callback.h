#pragma once

#include <string>
#include <string_view>

#include "report/json.h"

namespace holdfast {

/// Calls the methods of python/holdfast/_torch/provider.py. Any thread may; the call takes the GIL,
/// so a replica's node thread never does.
class Callback {
 public:
  /// Python answers by giving `reply` to `holdfast_reply`, in the form that `answer` has.
  using Function = void(const char* method, const char* arguments, std::string* reply);

  Callback(Function* function, std::string model_dir)
      : function_(function), model_dir_(std::move(model_dir)) {}

  /// The method's value. Throws InputError or Error. If the reply describes an exception of the
  /// user's, that goes to a file of the model directory.
  Json operator()(const char* method, const Json& arguments) const;

 private:
  Function* function_;
  std::string model_dir_;
};

/// The user's exceptions that a job's workers have met, so that `fit` can raise them.
Json read_exceptions(const Store& store);
void remove_exceptions(Store& store);

}  // namespace holdfast
