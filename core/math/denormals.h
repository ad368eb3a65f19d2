#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace holdfast {

/// While one lives, its thread reads and writes denormal floats as zero. Many processors take a
/// hundred times longer over them, and the moments of a dead input decay into nothing else.
class FlushDenormals {
 public:
  FlushDenormals() : saved_(control()) { set_control(saved_ | kFlush); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  FlushDenormals(FlushDenormals&&) = delete;
  FlushDenormals& operator=(FlushDenormals&&) = delete;
  ~FlushDenormals() { set_control(saved_); }

 private:
#if defined(__x86_64__)
  using Control = std::uint32_t;
  /// MXCSR's flush-to-zero and denormals-are-zero.
  static constexpr Control kFlush = 0x8040;
  static Control control() { return _mm_getcsr(); }
  static void set_control(Control value) { _mm_setcsr(value); }
#elif defined(__aarch64__)
  using Control = std::uint64_t;
  /// FPCR's flush-to-zero.
  static constexpr Control kFlush = Control{1} << 24U;
  static Control control() {
    Control value = 0;
    asm volatile("mrs %0, fpcr" : "=r"(value));
    return value;
  }
  static void set_control(Control value) { asm volatile("msr fpcr, %0" : : "r"(value) : "memory"); }
#else
#error "Holdfast runs on x86-64 and AArch64"
#endif

  Control saved_;
};

}  // namespace holdfast
