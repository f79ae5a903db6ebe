// Scaled dot-product attention. Given more than one CPU, a call works on several heads at once.
#include "softmax.hpp"

using callsign::Index;

template <class T, auto Length, auto Width>
using Heads = callsign::Shaped<const T, callsign::dynamic, Length, Width>;

template <class T, auto Length, auto Width>
auto attention(Heads<T, Length, Width> q, Heads<T, Length, Width> k, Heads<T, Length, Width> v) {
  auto out = uninitialized_like(q);
  const Index length = q.extent(1);
  const T scale = 1 / callsign::sqrt(static_cast<T>(q.extent(2)));
  callsign::parallel_for(q.extent(0), [&](Index first, Index last) {
    const auto scores = callsign::ShapedArray<T, Length, Length>::uninitialized(length, length);
    const auto totals = callsign::Array<T, 1>::uninitialized(length);
    for (Index head = first; head < last; ++head) {
      matmul(scores, q.row(head), transposed(k.row(head)), scale);
      for (Index row = 0; row < length; ++row) {
        totals[row] = exponentiate(scores.row(row), scores.row(row), max(scores.row(row)));
      }
      matmul(out.row(head), scores, v.row(head));
      // The softmax's division comes last, where the rows are shorter.
      for (Index row = 0; row < length; ++row) {
        divide(out.row(head).row(row), totals[row]);
      }
    }
  });
  return out;
}

CALLSIGN_MODULE(registry) {
  registry.add_kernel(
      "nn.attention(q: T[h,n,d], k: T[h,n,d], v: T[h,n,d]) -> T[h,n,d] where T: f32 | f64",
      "attention<T, n, d>");
}
