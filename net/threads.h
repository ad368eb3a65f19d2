#pragma once

#include <functional>
#include <thread>

#include "base/file_descriptor.h"

namespace holdfast {

/// How another thread wakes the loop: a descriptor that is readable from `ring` until `silence`.
class Doorbell {
 public:
  Doorbell();

  const FileDescriptor& file() const { return file_; }
  void ring() const;
  void silence() const;

 private:
  FileDescriptor file_;
};

/// Starts a thread that no signal from outside reaches. Throws Error if it cannot.
std::thread start_thread(const char* name, std::function<void()> body);

}  // namespace holdfast
