// Algorithms that are one inclusive scan between an input adaptor and an output adaptor.
#pragma once
#include "compute/filters.cuh"
#include "keel/atomic.cuh"

namespace keel {

// ---- Reduce by key. Each item carries the number of runs that have started, and its run's total so far.

template <class T> struct InRun {
  i64 starts;
  T value;
};

struct ToRun {
  template <class Key, class T> KEEL_INLINE InRun<T> operator()(const Tuple<Maybe<Key>, T>& pair) const {
    return {pair.head.kept, pair.rest.head};
  }
};

template <class Op> struct WithinRun {
  Op op;

  template <class T> KEEL_INLINE InRun<T> operator()(const InRun<T>& a, const InRun<T>& b) const {
    return {a.starts + b.starts, b.starts ? b.value : op(a.value, b.value)};
  }
};
template <class Op> KEEL_INLINE WithinRun<Op> within_run(Op op) { return {op}; }

// A run's first item writes its key, and its last item its total.
template <class Starts, class KeysOut, class ValuesOut, class CountOut> struct RunWriter {
  using Value = InRun<typename ValuesOut::Value>;
  Starts starts;
  Bounded<KeysOut> keys;
  Bounded<ValuesOut> values;
  CountOut count;
  i64 n;

  KEEL_INLINE void store(i64 i, const Value& run) const {
    auto key = starts.load(i);
    if (key.kept && run.starts <= keys.capacity) keys.out.store(run.starts - 1, key.value);
    if ((i == n - 1 || starts.load(i + 1).kept) && run.starts <= values.capacity)
      values.out.store(run.starts - 1, run.value);
    if (i == n - 1) count.store(0, run.starts);
  }
  KEEL_INLINE void store_none() const { count.store(0, 0); }
};

template <class Starts, class KeysOut, class ValuesOut, class CountOut>
KEEL_INLINE auto run_writer(Starts starts, Bounded<KeysOut> keys, Bounded<ValuesOut> values, CountOut count, i64 n) {
  return RunWriter<Starts, KeysOut, ValuesOut, CountOut>{starts, keys, values, count, n};
}

// ---- Scan of a filtered sequence. The count of kept items says where each result goes.

template <class T> struct AmongKept {
  i64 count;
  T value;
  bool last_kept;
};

struct ToAmongKept {
  template <class T> KEEL_INLINE AmongKept<T> operator()(const Maybe<T>& x) const { return {x.kept, x.value, x.kept}; }
};

template <class Op> struct OverKept {
  Op op;

  template <class T> KEEL_INLINE AmongKept<T> operator()(const AmongKept<T>& a, const AmongKept<T>& b) const {
    return {a.count + b.count, !a.count ? b.value : !b.count ? a.value : op(a.value, b.value), b.last_kept};
  }
};
template <class Op> KEEL_INLINE OverKept<Op> over_kept(Op op) { return {op}; }

template <class Out, class CountOut> struct KeptWriter {
  using Value = AmongKept<typename Out::Value>;
  Out out;
  CountOut count;
  i64 n;

  KEEL_INLINE void store(i64 i, const Value& x) const {
    if (x.last_kept) out.store(x.count - 1, x.value);
    if (i == n - 1) count.store(0, x.count);
  }
  KEEL_INLINE void store_none() const { count.store(0, 0); }
};

template <class Out, class CountOut> KEEL_INLINE auto kept_writer(Out out, CountOut count, i64 n) {
  return KeptWriter<Out, CountOut>{out, count, n};
}

// Tells an output that wants to know that the scan has no items.
template <class Out> KEEL_INLINE auto report_empty(const Out& out, int) -> decltype(out.store_none()) {
  out.store_none();
}
template <class Out> KEEL_INLINE void report_empty(const Out&, long) {}

// ---- Segmented scan. A first pass marks where segments open and close, with two bits an item.

constexpr u32 OPENS = 1, CLOSES = 2;

struct Marks {
  u32* words;

  KEEL_INLINE u32 at(i64 i) const { return words[i / 16] >> i % 16 * 2 & 3; }
  KEEL_INLINE void set(i64 i, u32 mark) const { atomic_or(words + i / 16, mark << i % 16 * 2); }
};

// As an output of (start, end) pairs, so that a transform can drive it.
struct MarkWriter {
  using Value = Tuple<i64, i64>;
  Marks marks;
  i64 n;

  KEEL_INLINE void store(i64, const Value& segment) const {
    i64 begin = greatest<i64>(segment.head, 0), end = least(segment.rest.head, n);
    if (begin < end) marks.set(begin, OPENS), marks.set(end, CLOSES);
  }
};

// `boundary` is the last mark in a stretch of items, and `value` combines the items since that mark.
template <class T> struct InSegment {
  T value;
  Unsigned<least<int>(alignof(T), 4)> boundary;  // Padding would be carried along, a register for each byte.
};

// An exclusive scan is the inclusive scan of the initial value and then each previous item.
template <bool INCLUSIVE, class In, class Init, class Op> struct SegmentReader {
  using T = typename In::Value;
  using Value = InSegment<T>;
  In in;
  Init init;
  Op op;
  Marks marks;

  KEEL_INLINE Value load(i64 i) const {
    u32 mark = marks.at(i);
    u8 boundary = mark & OPENS ? OPENS : i == 0 ? CLOSES : mark;
    if constexpr (!INCLUSIVE) return {boundary ? init.load(0) : in.load(i - 1), boundary};
    else if constexpr (same<Init, Nothing>) return {in.load(i), boundary};
    else return {boundary == OPENS ? op(init.load(0), in.load(i)) : in.load(i), boundary};
  }
};

template <bool INCLUSIVE, class In, class Init, class Op>
KEEL_INLINE auto segment_reader(In in, Init init, Op op, Marks marks) {
  return SegmentReader<INCLUSIVE, In, Init, Op>{in, init, op, marks};
}

template <class Op> struct WithinSegment {
  Op op;

  template <class T> KEEL_INLINE InSegment<T> operator()(const InSegment<T>& a, const InSegment<T>& b) const {
    return b.boundary ? b : InSegment<T>{op(a.value, b.value), a.boundary};
  }
};
template <class Op> KEEL_INLINE WithinSegment<Op> within_segment(Op op) { return {op}; }

// Leaves the items between segments alone.
template <class Out> struct SegmentWriter {
  using Value = InSegment<typename Out::Value>;
  Out out;

  KEEL_INLINE void store(i64 i, const Value& x) const {
    if (x.boundary == OPENS) out.store(i, x.value);
  }
};

template <class Out> KEEL_INLINE SegmentWriter<Out> segment_writer(Out out) { return {out}; }

// ---- Scan of the rows of a loop, as segments of one sequence.

// Takes an item, or in an exclusive scan the one before, and its position in its row.
template <bool INCLUSIVE, class Init, class Op> struct OpenRows {
  Init init;
  Op op;

  template <class T, class Index> KEEL_INLINE InSegment<T> operator()(const Tuple<T, Index>& pair) const {
    bool opens = pair.rest.head == 0;
    if constexpr (same<Init, Nothing>) return {pair.head, opens};
    else return {!opens ? pair.head : INCLUSIVE ? op(init.load(0), pair.head) : init.load(0), opens};
  }
};

template <class It> struct Previous {
  using Value = typename It::Value;
  It inner;

  KEEL_INLINE Value load(i64 i) const { return inner.load(i - (i > 0)); }
};

template <bool INCLUSIVE, class In, class Positions, class Init, class Op>
KEEL_INLINE auto row_reader(In in, Positions positions, Init init, Op op) {
  return map(zip(Choose<INCLUSIVE, In, Previous<In>>{in}, positions), OpenRows<INCLUSIVE, Init, Op>{init, op});
}

struct WithoutBoundary {
  template <class T> KEEL_INLINE T operator()(const InSegment<T>& x) const { return x.value; }
};

template <class Out> KEEL_INLINE auto row_writer(Out out) { return map_out<InSegment<typename Out::Value>>(out, WithoutBoundary()); }

}  // namespace keel
