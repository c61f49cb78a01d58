// CUB's C++ algorithms, as peers of the cases in benchmarks/cases.py. Each #if branch is one library, which
// exports one function for each item type. Counts are 32-bit, which is CUB's fastest setting.
#include <cub/cub.cuh>
#include <cub/device/device_find.cuh>
#include <cub/device/device_topk.cuh>
#include <cuda/iterator>

using f32 = float;
using f64 = double;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u32 = unsigned;
using u64 = unsigned long long;

struct Call {
  void* storage;
  size_t bytes;
  int n, m;
  void* arrays[6];

  template <class T> T* at(int k) const { return static_cast<T*>(arrays[k]); }
};

#define EXPORT(T) \
  extern "C" int run_##T(Call* call) { return run<T>(*call); }
#define RUN template <class T> int run(Call& c)
#define STORAGE c.storage, c.bytes

struct Affine {
  template <class T> __device__ T operator()(T x) const { return 2 * x + 1; }
};
struct SmallSquare {
  template <class T> __device__ T operator()(T x) const { return x * x < T(0.25) ? x * x : T(0); }
};
template <int QUARTERS> struct Below {
  template <class T> __device__ bool operator()(T x) const { return x < T(0.25 * QUARTERS); }
};
using Less = cuda::std::less<>;

#if defined(transform_)
RUN { return c.storage ? cub::DeviceTransform::Transform(c.at<T>(0), c.at<T>(1), c.n, Affine()) : 0; }
EXPORT(f32) EXPORT(f64)
#elif defined(reduce_)
RUN { return cub::DeviceReduce::Sum(STORAGE, c.at<T>(0), c.at<T>(1), c.n); }
EXPORT(f32) EXPORT(f64)
#elif defined(map_filter_sum_)
RUN { return cub::DeviceReduce::TransformReduce(STORAGE, c.at<T>(0), c.at<T>(1), c.n, cuda::std::plus<>(), SmallSquare(), T(0)); }
EXPORT(f32) EXPORT(f64)
#elif defined(scan_)
RUN { return cub::DeviceScan::InclusiveSum(STORAGE, c.at<T>(0), c.at<T>(1), c.n); }
EXPORT(i32) EXPORT(i64) EXPORT(f32) EXPORT(f64) EXPORT(u8)
#elif defined(select_)
RUN { return cub::DeviceSelect::If(STORAGE, c.at<T>(0), c.at<T>(1), c.at<i64>(2), c.n, Below<2>()); }
EXPORT(f32) EXPORT(f64)
#elif defined(partition_)
RUN { return cub::DevicePartition::If(STORAGE, c.at<T>(0), c.at<T>(1), c.at<T>(2), c.at<T>(3), c.at<i64>(4), c.n, Below<1>(), Below<2>()); }
EXPORT(f32) EXPORT(f64)
#elif defined(unique_by_key_)
RUN { return cub::DeviceSelect::UniqueByKey(STORAGE, c.at<T>(0), c.at<T>(1), c.at<T>(2), c.at<T>(3), c.at<i64>(4), c.n); }
EXPORT(i32) EXPORT(i64)
#elif defined(histogram_)
RUN { return cub::DeviceHistogram::HistogramEven(STORAGE, c.at<T>(0), c.at<i32>(1), 257, T(0), T(1), c.n); }
EXPORT(f32) EXPORT(f64)
#elif defined(radix_keys_)
RUN { return cub::DeviceRadixSort::SortKeys(STORAGE, c.at<T>(0), c.at<T>(1), c.n); }
EXPORT(u32) EXPORT(u64)
#elif defined(radix_pairs_)
RUN { return cub::DeviceRadixSort::SortPairs(STORAGE, c.at<T>(0), c.at<T>(1), c.at<T>(2), c.at<T>(3), c.n); }
EXPORT(u32) EXPORT(u64)
#elif defined(merge_sort_)
RUN { return cub::DeviceMergeSort::SortKeysCopy(STORAGE, c.at<T>(0), c.at<T>(1), c.n, Less()); }
EXPORT(f32) EXPORT(f64)
#elif defined(top_k_)
RUN {
  namespace execution = cuda::execution;
  auto relaxed = execution::require(execution::determinism::not_guaranteed, execution::output_ordering::unsorted);
  return cub::DeviceTopK::MaxPairs(STORAGE, c.at<T>(0), c.at<T>(1), cuda::counting_iterator<i64>(0), c.at<i64>(2), c.n, c.m,
                                   cuda::std::execution::env{relaxed});
}
EXPORT(f32) EXPORT(f64)
#elif defined(segmented_reduce_)
RUN { return cub::DeviceSegmentedReduce::Sum(STORAGE, c.at<T>(0), c.at<T>(1), c.m, c.at<i32>(2), c.at<i32>(2) + 1); }
EXPORT(f32) EXPORT(f64)
#elif defined(segmented_sort_)
RUN { return cub::DeviceSegmentedSort::StableSortKeys(STORAGE, c.at<T>(0), c.at<T>(1), c.n, c.m, c.at<i32>(2), c.at<i32>(2) + 1); }
EXPORT(f32) EXPORT(f64)
#elif defined(bounds_)
RUN { return cub::DeviceFind::LowerBound(STORAGE, c.at<T>(0), c.m, c.at<T>(1), c.n, c.at<u64>(2), Less()); }
EXPORT(f32) EXPORT(f64)
#endif
