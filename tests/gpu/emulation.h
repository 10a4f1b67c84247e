// CUDA's thread grid on the host. The threads of a block are fibers that meet at each barrier.
#include <math.h>
#include <string.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)

static struct { unsigned x; } threadIdx, blockIdx;
static ucontext_t scheduler, fibers[256];
static bool finished[256];
static void **arguments;
static void (*body)();

inline void __syncthreads() { swapcontext(&fibers[threadIdx.x], &scheduler); }

template <class T> void atomicAdd(T *place, T value) { *place += value; }
template <class T> void atomicMax(T *place, T value) { *place = value > *place ? value : *place; }

inline float from_half(unsigned short bits) {
  _Float16 value;
  memcpy(&value, &bits, 2);
  return value;
}

inline unsigned short to_half(float wide) {
  _Float16 value = wide;
  unsigned short bits;
  memcpy(&bits, &value, 2);
  return bits;
}

template <int... Numbers, class... Types> void call_with(void (*kernel)(Types...)) {
  kernel(*(Types *)arguments[Numbers]...);
}

template <class... Types> void call(void (*kernel)(Types...)) {
  call_with<__integer_pack(int(sizeof...(Types)))...>(kernel);
}

static void fiber() {
  body();
  finished[threadIdx.x] = true;
}

inline void launch(void (*kernel)(), bool has_barriers, unsigned blocks, unsigned threads, void **given) {
  static char stacks[256][1 << 16];
  body = kernel, arguments = given;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) {
      ucontext_t *own = &fibers[threadIdx.x];
      if (!has_barriers) {
        kernel();
        continue;
      }
      getcontext(own);
      own->uc_stack = {stacks[threadIdx.x], 0, sizeof stacks[0]};
      own->uc_link = &scheduler;
      makecontext(own, fiber, 0);
      finished[threadIdx.x] = false;
    }
    // Going up and down in turn shows a missing barrier whichever way the race runs.
    for (unsigned round = 0; has_barriers && !finished[0]; ++round)
      for (unsigned turn = 0; turn < threads; ++turn) {
        threadIdx.x = (round + blockIdx.x) % 2 ? threads - 1 - turn : turn;
        swapcontext(&scheduler, &fibers[threadIdx.x]);
      }
  }
}
