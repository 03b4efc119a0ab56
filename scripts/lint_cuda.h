// Lets clang-tidy read CUDA code as a GPU's compiler does. Clang's own CUDA headers work only with
// the toolkits that it knows, so this declares the little that usher uses of the language.
#pragma once
#pragma clang system_header

#include <__clang_cuda_math_forward_declares.h>
#include <cuda_runtime.h>

#undef __host__
#undef __device__
#undef __global__
#undef __shared__
#undef __constant__
#undef __forceinline__
#undef __launch_bounds__
#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))

#define __CUDACC__
#define __CUDACC_VER_MAJOR__ (CUDART_VERSION / 1000)
#define __CUDACC_VER_MINOR__ (CUDART_VERSION % 1000 / 10)
// clang has no such test, so take each for a device lambda. The C++ reading covers the other
// branch.
#define __nv_is_extended_device_lambda_closure_type(type) true

#include <__clang_cuda_builtin_vars.h>

#include <cmath>
#include <cstdlib>
#include <cstring>

template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, Kernel* kernel) {
  return cudaFuncGetAttributes(attributes, reinterpret_cast<const void*>(kernel));
}

// Behind <<<...>>>: clang picks one by the version of the toolkit that it finds.
extern "C" unsigned __cudaPushCallConfiguration(dim3, dim3, size_t = 0, void* = nullptr);
extern "C" cudaError_t cudaConfigureCall(dim3, dim3, size_t = 0, void* = nullptr);

extern "C" __device__ void* memcpy(void*, const void*, size_t);

__device__ size_t __cvta_generic_to_global(const void*);
__device__ unsigned __isGlobal(const void*) __attribute__((const));
__device__ void __nanosleep(unsigned);
__device__ void __trap();
__device__ void __threadfence();
__device__ void __threadfence_system();
__device__ int __popc(unsigned);
__device__ int __clz(unsigned);
__device__ float __log2f(float);
__device__ int __syncthreads_count(int);
__device__ void __syncwarp(unsigned = ~0U);
__device__ unsigned __activemask();
__device__ unsigned __ballot_sync(unsigned, int);

__device__ float cosf(float), expf(float), fabsf(float), floorf(float), log2f(float), logf(float);
__device__ float rintf(float), sinf(float), sqrtf(float), fmaxf(float, float), fminf(float, float);

template <class T>
__device__ unsigned __match_any_sync(unsigned, T);
template <class T>
__device__ unsigned __match_all_sync(unsigned, T, int*);
template <class T>
__device__ T __shfl_sync(unsigned, T, int);
template <class T, class Amount>
__device__ T atomicAdd(T*, Amount);
template <class T, class Amount>
__device__ T atomicAdd_system(T*, Amount);
template <class T>
__device__ T atomicMax(T*, T);
template <class T>
__device__ T atomicMin(T*, T);
template <class T>
__device__ T atomicExch(T*, T);
template <class T>
__device__ T atomicCAS(T*, T, T);
template <class T>
__device__ T atomicAnd(T*, T);
template <class T>
__device__ T atomicOr(T*, T);
template <class T>
__device__ T atomicXor(T*, T);
template <class T>
__device__ T __ldg(const T*);
template <class T>
__device__ T __ldcg(const T*);
template <class T>
__device__ T __ldca(const T*);
template <class T>
__device__ T __ldcv(const T*);
__device__ unsigned __umulhi(unsigned, unsigned), min(unsigned, unsigned);
template <class T>
__device__ T __shfl_down_sync(unsigned, T, int);
template <class T>
__device__ void __stwt(T*, T);
__device__ int __all_sync(unsigned, int);
__device__ unsigned long long max(unsigned long long, unsigned long long);

// The real headers are left out by their guards.
#define _COOPERATIVE_GROUPS_H_
#define _COOPERATIVE_GROUPS_SCAN_H
namespace cooperative_groups {
struct group {
  __device__ void sync() const;
  __device__ unsigned size() const;
  __device__ unsigned thread_rank() const;
  __device__ unsigned shfl(unsigned, unsigned) const;
};
__device__ group coalesced_threads();
__device__ group this_grid();
__device__ unsigned inclusive_scan(group, unsigned);
}  // namespace cooperative_groups

#if !__has_include(<cuda/semaphore>)
namespace cuda {
enum thread_scope { thread_scope_device };
template <thread_scope>
struct binary_semaphore {
  __device__ explicit binary_semaphore(int);
  __device__ void acquire();
  __device__ void release();
  int count;
};
}  // namespace cuda
#endif
