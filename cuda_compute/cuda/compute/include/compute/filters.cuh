// Sequences with holes. A filter keeps every position and marks the items that it drops, so that it
// fuses into whatever reads it.
#pragma once
#include "compute/iterators.cuh"

namespace keel {

template <class T> struct Maybe {
  T value;
  bool kept;
};

template <class T> KEEL_INLINE bool is_kept(const T&) { return true; }
template <class T> KEEL_INLINE bool is_kept(const Maybe<T>& x) { return x.kept; }
template <class T> KEEL_INLINE T value_of(const T& x) { return x; }
template <class T> KEEL_INLINE T value_of(const Maybe<T>& x) { return x.value; }

template <class Test> struct KeepIf {
  Test test;

  template <class X> KEEL_INLINE auto operator()(const X& x) const {
    return Maybe<decltype(value_of(x))>{value_of(x), is_kept(x) && test(value_of(x))};
  }
};
template <class Test> KEEL_INLINE KeepIf<Test> keep_if(Test test) { return {test}; }

// Applies an operator to the kept items only.
template <class Op> struct OnKept {
  Op op;

  template <class T> KEEL_INLINE auto operator()(const Maybe<T>& x) const {
    Maybe<decltype(op(x.value))> result = {{}, x.kept};
    if (x.kept) result.value = op(x.value);
    return result;
  }
};
template <class Op> KEEL_INLINE OnKept<Op> on_kept(Op op) { return {op}; }

// For a sum, which then needs no flags.
struct ZeroForHoles {
  template <class T> KEEL_INLINE T operator()(const Maybe<T>& x) const { return x.kept ? x.value : T(); }
};

// A binary operator for which a hole is the identity.
template <class Op> struct SkipHoles {
  Op op;

  template <class T> KEEL_INLINE Maybe<T> operator()(const Maybe<T>& a, const Maybe<T>& b) const {
    if (a.kept && b.kept) return {op(a.value, b.value), true};
    return a.kept ? a : b;
  }
};
template <class Op> KEEL_INLINE SkipHoles<Op> skip_holes(Op op) { return {op}; }

// An item and the output that it goes to.
template <class T> struct Classified {
  T value;
  int part;
};

template <class T> KEEL_INLINE int part_of(const Maybe<T>& x) { return !x.kept; }
template <class T> KEEL_INLINE int part_of(const Classified<T>& x) { return x.part; }

template <class First, class Second> struct Classify {
  First first;
  Second second;

  template <class T> KEEL_INLINE Classified<T> operator()(const T& x) const {
    return {x, first(x) ? 0 : second(x) ? 1 : 2};
  }
};
template <class A, class B> KEEL_INLINE Classify<A, B> classify(A first, B second) { return {first, second}; }

// Keeps each key that differs from the one before it.
template <class Keys, class Equal> struct RunStarts {
  using Key = typename Keys::Value;
  using Value = Maybe<Key>;
  Keys keys;
  Equal equal;

  KEEL_INLINE Value load(i64 i) const {
    Key key = keys.load(i);
    return {key, i == 0 || !equal(keys.load(i - 1), key)};
  }
};

template <class Fetched, class Key> struct WithPrevious {
  Fetched keys;
  Maybe<Key> previous;
};

template <class Keys, class Equal> KEEL_INLINE RunStarts<Keys, Equal> run_starts(Keys keys, Equal equal) {
  return {keys, equal};
}
template <int V, class Keys, class Equal> KEEL_INLINE bool aligned(const RunStarts<Keys, Equal>& it) {
  return aligned<V>(it.keys);
}
template <class Keys, class Equal> KEEL_INLINE void prefetch(const RunStarts<Keys, Equal>& it, i64 i, int count) {
  prefetch(it.keys, i, count);
}
template <int V, bool ALIGNED, class Keys, class Equal> KEEL_INLINE auto fetch(const RunStarts<Keys, Equal>& it, i64 i) {
  auto keys = fetch<V, ALIGNED>(it.keys, i);
  return WithPrevious<decltype(keys), typename Keys::Value>{keys, {it.keys.load(i - (i > 0)), i > 0}};
}
template <class Keys, class Equal, class Fetched, class Key>
KEEL_INLINE Maybe<Key> item(const RunStarts<Keys, Equal>& it, const WithPrevious<Fetched, Key>& fetched, int j) {
  Key key = item(it.keys, fetched.keys, j);
  if (j == 0) return {key, !fetched.previous.kept || !it.equal(fetched.previous.value, key)};
  return {key, !it.equal(item(it.keys, fetched.keys, j - 1), key)};
}

// (Maybe<A>, B) to Maybe<(A, B)>.
struct KeepPair {
  template <class A, class B> KEEL_INLINE Maybe<Tuple<A, B>> operator()(const Tuple<Maybe<A>, B>& pair) const {
    return {{pair.head.value, pair.rest}, pair.head.kept};
  }
};

// Where a compaction writes: an output, and the number of items that fit in it.
template <class Out> struct Bounded {
  Out out;
  i64 capacity;
};

template <class Out> KEEL_INLINE Bounded<Out> bounded(Out out, i64 capacity) { return {out, capacity}; }

}  // namespace keel
