// Inputs and outputs of the algorithms, on both targets.
//
// An iterator has a `Value`, and `load(i)` or `store(i, value)`. One that reaches contiguous memory
// also moves V items at once, in two steps so that a kernel can start many loads before it uses any:
//   fetch<V, ALIGNED>(it, i)   only reads memory, and returns something opaque;
//   item(it, fetched, j)       applies the operators and gives item i + j;
//   put<ALIGNED>(it, i, pack)  writes V items;
//   prefetch(it, i, count)     starts bringing items into the L2 cache.
// ALIGNED promises that aligned<V>(it) holds and that i is a multiple of V. It never changes a result.
#pragma once
#include "keel/array.cuh"
#include "keel/numbers.cuh"

namespace keel {

template <class T> KEEL_INLINE T declared();  // Only ever used inside decltype.

// V items in registers. Items narrower than a register share one.
template <class T, int V, bool NARROW = (sizeof(T) <= 2 && V * sizeof(T) >= 4)> struct Pack {
  T items[V];

  KEEL_INLINE T get(int j) const { return items[j]; }
  KEEL_INLINE void set(int j, const T& value) { items[j] = value; }
  KEEL_INLINE void keep_packed() {}
};

template <class T, int V> struct Pack<T, V, true> {
  static constexpr int PER_WORD = 4 / sizeof(T), BITS = 8 * sizeof(T);
  using Bits = Unsigned<sizeof(T)>;
  u32 words[V / PER_WORD];

  KEEL_INLINE T get(int j) const {
    Bits bits = words[j / PER_WORD] >> j % PER_WORD * BITS;
    if constexpr (same<T, bool>) return bits != 0;
    else return bit_cast<T>(bits);
  }
  // Items must be set in order.
  KEEL_INLINE void set(int j, const T& value) {
    u32 bits = u32(bit_cast<Bits>(value)) << j % PER_WORD * BITS;
    words[j / PER_WORD] = j % PER_WORD ? words[j / PER_WORD] | bits : bits;
  }
  // Stops the compiler from holding on to the items that it has already unpacked.
  KEEL_INLINE void keep_packed() {
    KEEL_UNROLL
    for (u32& word : words) asm volatile("" : "+r"(word));
  }
};

// The defaults, for iterators with nothing to gain from wide accesses.
template <int V, class It> KEEL_INLINE bool aligned(const It&) { return true; }

template <class It> KEEL_INLINE void prefetch(const It&, i64, int) {}

template <int V, bool ALIGNED, class It> KEEL_INLINE auto fetch(const It& it, i64 i) {
  Pack<typename It::Value, V, false> pack;
  KEEL_UNROLL
  for (int j = 0; j < V; j++) pack.set(j, it.load(i + j));
  return pack;
}

template <class It, class T, int V, bool NARROW>
KEEL_INLINE T item(const It&, const Pack<T, V, NARROW>& pack, int j) {
  return pack.get(j);
}

template <bool ALIGNED, class It, class T, int V, bool NARROW>
KEEL_INLINE void put(const It& it, i64 i, const Pack<T, V, NARROW>& pack) {
  KEEL_UNROLL
  for (int j = 0; j < V; j++) it.store(i + j, pack.get(j));
}

// ---- Arrays

enum class Cache { normal, streaming, global_only, uncached };

#if KEEL_GPU
template <int BYTES> using Vector = Choose<BYTES == 16, uint4, Unsigned<BYTES>>;
#else
template <int BYTES> struct alignas(BYTES) Vector { u8 bytes[BYTES]; };
#endif

template <Cache CACHE, class Raw> KEEL_INLINE Raw load_raw(const Raw* address) {
#if KEEL_GPU
  if constexpr (CACHE == Cache::streaming) return __ldcs(address);
  if constexpr (CACHE == Cache::global_only) return __ldcg(address);
  if constexpr (CACHE == Cache::uncached) return __ldcv(address);
#endif
  return *address;
}

// The widest access that divides a size.
template <int BYTES> constexpr int access_width = (BYTES & -BYTES) < 16 ? (BYTES & -BYTES) : 16;

// Any value, in accesses of WIDTH bytes.
template <class T, int WIDTH, Cache CACHE> KEEL_INLINE T load_as(const void* address) {
  struct { Vector<WIDTH> part[sizeof(T) / WIDTH]; } raw;
  KEEL_UNROLL
  for (int k = 0; k < int(sizeof(T)) / WIDTH; k++)
    raw.part[k] = load_raw<CACHE>(static_cast<const Vector<WIDTH>*>(address) + k);
  return bit_cast<T>(raw);
}

template <int WIDTH, Cache CACHE, class T> KEEL_INLINE void store_as(void* address, const T& value) {
  struct Raw { Vector<WIDTH> part[sizeof(T) / WIDTH]; } raw = bit_cast<Raw>(value);
  KEEL_UNROLL
  for (int k = 0; k < int(sizeof(T)) / WIDTH; k++) {
    auto* part = static_cast<Vector<WIDTH>*>(address) + k;
#if KEEL_GPU
    if constexpr (CACHE == Cache::streaming) __stcs(part, raw.part[k]);
    else
#endif
      *part = raw.part[k];
  }
}

template <class T, Cache CACHE = Cache::normal> struct Pointer {
  using Value = T;
  T* data;

  KEEL_INLINE T load(i64 i) const {
    if constexpr (same<T, bool>) return load_as<u8, 1, CACHE>(data + i) != 0;  // Any byte but 0 is true.
    else if constexpr (CACHE == Cache::normal) return data[i];
    else return load_as<T, alignof(T), CACHE>(data + i);
  }
  KEEL_INLINE void store(i64 i, const T& value) const {
    if constexpr (CACHE == Cache::normal) data[i] = value;
    else store_as<alignof(T), CACHE>(data + i, value);
  }
  KEEL_INLINE char* address(i64 i) const { return reinterpret_cast<char*>(data + i); }
  KEEL_INLINE Pointer from(i64 first) const { return {data + first}; }
};

template <int V, class T, Cache CACHE> KEEL_INLINE bool aligned(const Pointer<T, CACHE>& it) {
  return reinterpret_cast<u64>(it.data) % access_width<V * sizeof(T)> == 0;
}

template <class T, Cache CACHE> KEEL_INLINE void prefetch(const Pointer<T, CACHE>& it, i64 i, int count) {
#if __CUDA_ARCH__ >= 900
  u64 first = reinterpret_cast<u64>(it.data + i) + 15 & -16, last = reinterpret_cast<u64>(it.data + i + count) & -16;
  if (first < last) asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(first), "r"(u32(last - first)));
#endif
}

template <int V, bool ALIGNED, class T, Cache CACHE> KEEL_INLINE auto fetch(const Pointer<T, CACHE>& it, i64 i) {
  if constexpr (ALIGNED && (!same<T, bool> || V >= 4)) return load_as<Pack<T, V>, access_width<V * sizeof(T)>, CACHE>(it.data + i);
  Pack<T, V> pack;
  KEEL_UNROLL
  for (int j = 0; j < V; j++) pack.set(j, it.load(i + j));
  return pack;
}

template <bool ALIGNED, class T, Cache CACHE, int V, bool NARROW>
KEEL_INLINE void put(const Pointer<T, CACHE>& it, i64 i, const Pack<T, V, NARROW>& pack) {
  if constexpr (ALIGNED) {
    store_as<access_width<sizeof pack>, CACHE>(it.data + i, pack);
  } else {
    KEEL_UNROLL
    for (int j = 0; j < V; j++) it.store(i + j, pack.get(j));
  }
}

// Items at any byte offset.
template <class T, bool ALIGNED> struct AtBytes {
  using Value = T;
  char* data;

  KEEL_INLINE char* address(i64 offset) const { return data + offset; }
  KEEL_INLINE T load(i64 offset) const { return read<T, ALIGNED>(data + offset); }
  KEEL_INLINE void store(i64 offset, const T& value) const { write<T, ALIGNED>(data + offset, value); }
};

// Any other array, in row-major order.
template <class T, int RANK, bool CONTIGUOUS, bool ALIGNED> struct Strided {
  using Value = T;
  Array<T, RANK, CONTIGUOUS, ALIGNED> array;

  KEEL_INLINE char* address(i64 i) const {
    char* address = array.data;
    KEEL_UNROLL
    for (int axis = RANK - 1; axis > 0; axis--) {
      address += i % array.shape[axis] * array.strides[axis];
      i /= array.shape[axis];
    }
    return RANK ? address + i * array.strides[0] : address;
  }
  KEEL_INLINE T load(i64 i) const { return read<T, ALIGNED>(address(i)); }
  KEEL_INLINE void store(i64 i, const T& value) const { write<T, ALIGNED>(address(i), value); }
};

template <class T, int RANK, bool CONTIGUOUS, bool ALIGNED>
KEEL_INLINE auto strided(const Array<T, RANK, CONTIGUOUS, ALIGNED>& array) {
  return Strided<T, RANK, CONTIGUOUS, ALIGNED>{array};
}

// ---- Records

// The bytes of one number in a record.
template <int OFFSET, class T, bool ALIGNED> struct Field {
  static KEEL_INLINE void copy(char* to, const void* from) {
    write<T, ALIGNED>(to + OFFSET, read<T, false>(static_cast<const char*>(from) + OFFSET));
  }
};

// Stores only the fields. The gaps between them may be fields of a larger record.
template <class It, class... Fields> struct FieldWriter {
  using Value = typename It::Value;
  It inner;

  KEEL_INLINE Value load(i64 i) const { return inner.load(i); }
  KEEL_INLINE void store(i64 i, const Value& value) const { (Fields::copy(inner.address(i), &value), ...); }
};
template <class... Fields, class It> KEEL_INLINE FieldWriter<It, Fields...> field_writer(It it) { return {it}; }

// Makes the bools at these offsets 0 or 1, which is all that C++ allows.
template <int... OFFSETS> struct CleanBools {
  template <class T> KEEL_INLINE T operator()(T record) const {
    u8* bytes = reinterpret_cast<u8*>(&record);
    ((bytes[OFFSETS] = bytes[OFFSETS] != 0), ...);
    return record;
  }
};

// ---- Operators applied on the way in and on the way out

template <class It, class Op> struct Map {
  using Value = decltype(declared<Op>()(declared<typename It::Value>()));
  It inner;
  Op op;

  KEEL_INLINE Value load(i64 i) const { return op(inner.load(i)); }
};

template <class Fetched> struct Unmapped { Fetched inner; };

template <class It, class Op> KEEL_INLINE Map<It, Op> map(It it, Op op) { return {it, op}; }
template <int V, class It, class Op> KEEL_INLINE bool aligned(const Map<It, Op>& it) { return aligned<V>(it.inner); }
template <class It, class Op> KEEL_INLINE void prefetch(const Map<It, Op>& it, i64 i, int count) {
  prefetch(it.inner, i, count);
}
template <int V, bool ALIGNED, class It, class Op> KEEL_INLINE auto fetch(const Map<It, Op>& it, i64 i) {
  return Unmapped<decltype(fetch<V, ALIGNED>(it.inner, i))>{fetch<V, ALIGNED>(it.inner, i)};
}
template <class It, class Op, class Fetched>
KEEL_INLINE auto item(const Map<It, Op>& it, const Unmapped<Fetched>& fetched, int j) {
  return it.op(item(it.inner, fetched.inner, j));
}

template <class T, class It, class Op> struct MapOut {
  using Value = T;
  It inner;
  Op op;

  KEEL_INLINE void store(i64 i, const T& value) const { inner.store(i, op(value)); }
};

template <class T, class It, class Op> KEEL_INLINE MapOut<T, It, Op> map_out(It it, Op op) { return {it, op}; }
template <int V, class T, class It, class Op> KEEL_INLINE bool aligned(const MapOut<T, It, Op>& it) {
  return aligned<V>(it.inner);
}
template <bool ALIGNED, class T, class It, class Op, int V, bool NARROW>
KEEL_INLINE void put(const MapOut<T, It, Op>& it, i64 i, const Pack<T, V, NARROW>& pack) {
  Pack<typename It::Value, V> mapped;
  KEEL_UNROLL
  for (int j = 0; j < V; j++) mapped.set(j, it.op(pack.get(j)));
  put<ALIGNED>(it.inner, i, mapped);
}

// An operator of several arguments as one that takes a tuple of them.
template <class Op> struct Spread {
  Op op;

  template <class... Items, class... Taken> KEEL_INLINE auto operator()(const Tuple<Items...>& x, Taken... taken) const {
    if constexpr (sizeof...(Items) == 1) return op(taken..., x.head);
    else return (*this)(x.rest, taken..., x.head);
  }
};
template <class Op> KEEL_INLINE Spread<Op> spread(Op op) { return {op}; }

// ---- Several iterators side by side

template <class Head, class... Rest> struct Zip {
  using Value = Tuple<typename Head::Value, typename Rest::Value...>;
  Head head;
  Zip<Rest...> rest;

  KEEL_INLINE Value load(i64 i) const { return {head.load(i), rest.load(i)}; }
  KEEL_INLINE void store(i64 i, const Value& value) const { head.store(i, value.head), rest.store(i, value.rest); }
};

template <class Head> struct Zip<Head> {
  using Value = Tuple<typename Head::Value>;
  Head head;

  KEEL_INLINE Value load(i64 i) const { return {head.load(i)}; }
  KEEL_INLINE void store(i64 i, const Value& value) const { head.store(i, value.head); }
};

template <class Head, class Rest> struct Unzipped { Head head; Rest rest; };

template <class Head, class... Rest> KEEL_INLINE Zip<Head, Rest...> zip(Head head, Rest... rest) {
  if constexpr (sizeof...(Rest) == 0) return {head};
  else return {head, zip(rest...)};
}
template <int V, class Head, class... Rest> KEEL_INLINE bool aligned(const Zip<Head, Rest...>& it) {
  if constexpr (sizeof...(Rest) == 0) return aligned<V>(it.head);
  else return aligned<V>(it.head) && aligned<V>(it.rest);
}
template <class Head, class... Rest> KEEL_INLINE void prefetch(const Zip<Head, Rest...>& it, i64 i, int count) {
  prefetch(it.head, i, count);
  if constexpr (sizeof...(Rest) > 0) prefetch(it.rest, i, count);
}
template <int V, bool ALIGNED, class Head, class... Rest> KEEL_INLINE auto fetch(const Zip<Head, Rest...>& it, i64 i) {
  auto head = fetch<V, ALIGNED>(it.head, i);
  if constexpr (sizeof...(Rest) == 0) return Unzipped<decltype(head), Nothing>{head};
  else return Unzipped<decltype(head), decltype(fetch<V, ALIGNED>(it.rest, i))>{head, fetch<V, ALIGNED>(it.rest, i)};
}
template <class Head, class... Rest, class A, class B>
KEEL_INLINE typename Zip<Head, Rest...>::Value item(const Zip<Head, Rest...>& it, const Unzipped<A, B>& fetched, int j) {
  if constexpr (sizeof...(Rest) == 0) return {item(it.head, fetched.head, j)};
  else return {item(it.head, fetched.head, j), item(it.rest, fetched.rest, j)};
}
template <bool ALIGNED, class Head, class... Rest, class T, int V, bool NARROW>
KEEL_INLINE void put(const Zip<Head, Rest...>& it, i64 i, const Pack<T, V, NARROW>& pack) {
  Pack<typename Head::Value, V> heads;
  KEEL_UNROLL
  for (int j = 0; j < V; j++) heads.set(j, pack.get(j).head);
  put<ALIGNED>(it.head, i, heads);
  if constexpr (sizeof...(Rest) > 0) {
    Pack<typename Zip<Rest...>::Value, V> rests;
    KEEL_UNROLL
    for (int j = 0; j < V; j++) rests.set(j, pack.get(j).rest);
    put<ALIGNED>(it.rest, i, rests);
  }
}

// ---- Other orders

// Item i is the inner iterator's item first + STEP * i.
template <class It, int STEP> struct Shifted {
  using Value = typename It::Value;
  It inner;
  i64 first;

  KEEL_INLINE Value load(i64 i) const { return inner.load(first + STEP * i); }
  KEEL_INLINE void store(i64 i, const Value& value) const { inner.store(first + STEP * i, value); }
};

template <int STEP = 1, class It> KEEL_INLINE Shifted<It, STEP> shifted(It it, i64 first) { return {it, first}; }

template <class It, class Indices> struct Permuted {
  using Value = typename It::Value;
  It inner;
  Indices indices;

  KEEL_INLINE Value load(i64 i) const { return inner.load(indices.load(i)); }
  KEEL_INLINE void store(i64 i, const Value& value) const { inner.store(indices.load(i), value); }
};

template <class It, class Indices> KEEL_INLINE Permuted<It, Indices> permuted(It it, Indices indices) {
  return {it, indices};
}

// ---- Iterators with no memory

template <class T> struct Constant {
  using Value = T;
  T value;

  KEEL_INLINE T load(i64) const { return value; }
};

template <class T> struct Counting {
  using Value = T;
  T start;

  KEEL_INLINE T load(i64 i) const {
    if constexpr (is_float<T>) return cast<T>(cast<f64>(start) + f64(i));
    else return T(u64(start) + u64(i));
  }
};

template <class T> struct Discard {
  using Value = T;

  KEEL_INLINE T load(i64) const { return T(); }
  KEEL_INLINE void store(i64, const T&) const {}
};

// A random permutation of 0 to count - 1: a Feistel network on the next power of four, applied again
// until its result falls in range.
struct Shuffled {
  using Value = i64;
  u64 count, seed;

  static KEEL_INLINE u64 mix(u64 x) {  // SplitMix64's finaliser.
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  }

  KEEL_INLINE i64 load(i64 i) const {
    u64 last = count - 1, x = u64(i) < count ? i : u64(i) % count, key = mix(seed);
    int half = greatest(((last >> 32 ? 32 + bit_length(last >> 32) : bit_length(last)) + 1) / 2, 2);
    u64 mask = (1ull << half) - 1;
    do {
      KEEL_NO_UNROLL
      for (u64 round = 1; round <= 8; round++)
        x = (x & mask) << half | ((x >> half ^ mix(key + round * 0x9e3779b97f4a7c15 + (x & mask))) & mask);
    } while (x > last);
    return x;
  }
};

// The number of items: a bound from the host, or a count in memory that is held to that bound.
KEEL_INLINE i64 item_count(i64 bound, Nothing) { return bound; }
template <class It> KEEL_INLINE i64 item_count(i64 bound, const It& count) {
  return greatest<i64>(least<i64>(count.load(0), bound), 0);
}

}  // namespace keel
