// Just enough of CUDA to run these kernels on one CPU thread: 1-D grids, shared memory and barriers.
//
// Each thread of a block is a fiber that runs until its next barrier and then hands over to the next one.
// As on a GPU, every thread of a block must meet the same barriers.
#pragma once

// A fortified _longjmp refuses to move between stacks.
#undef _FORTIFY_SOURCE

#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>

#define __global__ static
#define __device__
#define __shared__ static

static struct {
  int x;
} threadIdx, blockIdx;

namespace host {

constexpr int MAX_THREADS = 1024;
// Not a power of two, or every stack's top would fall in the same cache set.
constexpr int STACK_BYTES = 64 * 1024 + 320;

// swapcontext makes a system call, which would cost more than the kernels do. It only starts each fiber.
static jmp_buf fibers[MAX_THREADS], launcher;
static int fiber_count, block_threads;
static void (*run_kernel)(void*);
static void* kernel_arguments;

__attribute__((noinline)) static void hand_over(jmp_buf from, jmp_buf to) {
  if (!_setjmp(from)) _longjmp(to, 1);
}

static void next_thread(jmp_buf after_last) {
  int self = threadIdx.x;
  threadIdx.x = self + 1 < block_threads ? self + 1 : 0;
  hand_over(fibers[self], threadIdx.x ? fibers[threadIdx.x] : after_last);
}

static void fiber_main() {
  hand_over(fibers[fiber_count], launcher);
  for (;;) {
    run_kernel(kernel_arguments);
    next_thread(launcher);
  }
}

__attribute__((noinline)) static void add_fiber() {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = malloc(STACK_BYTES);
  context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&context, fiber_main, 0);
  if (!_setjmp(launcher)) setcontext(&context);
  fiber_count++;
}

template <typename Kernel>
void launch(int blocks, int threads, Kernel kernel) {
  while (fiber_count < threads) add_fiber();
  block_threads = threads;
  kernel_arguments = &kernel;
  run_kernel = [](void* bound) { (*static_cast<Kernel*>(bound))(); };
  for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) hand_over(launcher, fibers[0]);
}

}  // namespace host

inline void __syncthreads() { host::next_thread(host::fibers[0]); }
inline float rsqrtf(float x) { return 1.0f / sqrtf(x); }

enum cudaError_t { cudaSuccess };
enum cudaMemcpyKind { cudaMemcpyDefault };
struct cudaDeviceProp {
  char name[256];
};

inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t) { return "no error"; }

inline void cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  strcpy(properties->name, "one host thread");
}

inline void cudaMalloc(void** pointer, size_t bytes) { *pointer = malloc(bytes); }
inline void cudaFree(void* pointer) { free(pointer); }
inline void cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind) { memcpy(to, from, bytes); }
inline void cudaMemset(void* to, int value, size_t bytes) { memset(to, value, bytes); }

// Events read this thread's CPU time, which does not run while another process has the core.
using cudaEvent_t = timespec*;
inline void cudaEventCreate(cudaEvent_t* event) { *event = new timespec; }
inline void cudaEventRecord(cudaEvent_t event) { clock_gettime(CLOCK_THREAD_CPUTIME_ID, event); }
inline void cudaEventSynchronize(cudaEvent_t) {}

namespace host {

inline double between(const timespec& start, const timespec& end) {
  return (end.tv_sec - start.tv_sec) * 1e3 + (end.tv_nsec - start.tv_nsec) * 1e-6;
}

// A kernel that never changes. Like the real ones it loads, computes and meets barriers, so it slows down when they do.
inline double yardstick() {
  constexpr int THREADS = 256, LENGTH = 4096;
  static volatile float row[LENGTH];
  timespec start, end;
  cudaEventRecord(&start);
  launch(2, THREADS, [] {
    for (int column = threadIdx.x; column < LENGTH; column += THREADS) row[column] = expf(-row[column]);
    for (int step = 0; step < 20; step++) __syncthreads();
  });
  cudaEventRecord(&end);
  return between(start, end);
}

}  // namespace host

// A shared core changes speed by 40% from one moment to the next, so time is counted in yardsticks, of 0.3 ms each.
inline void cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  *milliseconds = host::between(*start, *end) * 0.3 / fmax(host::yardstick(), 1e-6);
}
