// The kernel header's edges, where the sanitizers can see them. tests/python/test_kernels.py has
// its accuracy, with each compiler.
#include "modules/multiplier.hpp"
#include "support/checks.hpp"

#include <callsign/kernel.hpp>

#include <cmath>
#include <numeric>

namespace callsign::test {
namespace {

/// Small whole numbers, so that every sum of their products is exact.
Array<float, 2> pattern(Index rows, Index columns, Index seed) {
  Array<float, 2> out(rows, columns);
  for (Index at = 0; at < out.size(); ++at) {
    out[at] = static_cast<float>((at * 7 + seed) % 11 - 5);
  }
  return out;
}

/// With the executor's code for vectors of this many bytes, or with the header's if that is 0.
template <std::size_t VectorBytes>
bool multiplies_right_by(Index m, Index k, Index n, bool flip_a, bool flip_b, float beta) {
  const auto a = flip_a ? pattern(k, m, 1) : pattern(m, k, 1);
  const auto b = flip_b ? pattern(n, k, 2) : pattern(k, n, 2);
  const auto before = pattern(m, n, 3);
  const auto c = pattern(m, n, 3);
  if (beta == 0) {
    std::fill(c.begin(), c.end(), NAN);
  }
  if constexpr (VectorBytes == 0) {
    matmul(c, flip_a ? transposed(a) : a, flip_b ? transposed(b) : b, 2, beta);
  } else {
    using Own = Multiplier<float, VectorBytes>;
    Own::multiply({DType::f32, flip_a, flip_b, m, n, k, a.data(), b.data(), c.data(), 2, beta},
                  Array<std::uint8_t, 1>::uninitialized(Own::room_bytes).data());
  }
  for (Index at = 0; at < c.size(); ++at) {
    float right = beta * before[at];
    for (Index step = 0; step < k; ++step) {
      right += 2 * (flip_a ? a(step, at / n) : a(at / n, step)) *
               (flip_b ? b(at % n, step) : b(step, at % n));
    }
    if (c[at] != right) {
      return false;
    }
  }
  return true;
}

bool multiplies_right(Index m, Index k, Index n, bool flip_a, bool flip_b, float beta) {
  return std::ranges::all_of(std::array{multiplies_right_by<0>, multiplies_right_by<16>,
                                        multiplies_right_by<32>, multiplies_right_by<64>},
                             [&](auto check) { return check(m, k, n, flip_a, flip_b, beta); });
}

}  // namespace

TEST_SUITE_BEGIN("registry");

TEST_CASE("a product is right for every remainder of its tiles and blocks") {
  int form = 0;
  for (const Index m : {0, 1, 3, 4, 5, 6, 7, 8, 9, 11, 14, 289}) {
    for (const Index k : {0, 1, 5, 513}) {
      for (const Index n : {0, 1, 4, 7, 8, 9, 17}) {
        ++form;
        CHECK(multiplies_right(m, k, n, form % 2 == 0, form % 3 == 0, form % 5 < 2 ? 3 : 0));
      }
    }
  }
}

TEST_CASE("passes reach every element of any length, and no other") {
  for (Index length = 0; length < 1100; length += length < 40 ? 1 : 53) {
    const auto x = pattern(1, length, 0);
    const auto y = uninitialized_like(x);
    transform(
        y, [](auto a, auto b) { return a * b + 1; }, x, x);
    CHECK(sum(y) == std::inner_product(x.begin(), x.end(), x.begin(), static_cast<float>(length)));
    CHECK(dot(x, y) == std::inner_product(x.begin(), x.end(), y.begin(), 0.0F));
    CHECK(max(x) == (length > 0 ? *std::max_element(x.begin(), x.end()) : -INFINITY));
    CHECK(min(y) == (length > 0 ? *std::min_element(y.begin(), y.end()) : INFINITY));
  }
}

TEST_CASE("views that don't fit together are refused") {
  const auto square = pattern(3, 3, 0);
  const auto wide = pattern(3, 4, 0);
  CHECK_THROWS_WITH(dot(square, wide), doctest::Contains("differ in size"));
  CHECK_THROWS_WITH(matmul(square, wide, wide), doctest::Contains("c[3,3], a[3,4] and b[3,4]"));
  const auto same = [](auto lanes) { return lanes; };
  CHECK_THROWS_WITH(transform(wide.rows(1, 3), same, wide.rows(0, 2)),
                    doctest::Contains("overlaps"));
  CHECK_THROWS_WITH(matmul(wide, square, wide), doctest::Contains("overlaps"));
  CHECK_THROWS_WITH((ShapedArray<float, 2, dynamic>(3, 3)), doctest::Contains("constant extent"));
}

TEST_CASE("a view's rows share its elements, and keep its constant extents") {
  const ShapedArray<Index, 4, dynamic, 2> cube(4, 3, 2);
  std::iota(cube.begin(), cube.end(), 0);
  CHECK(cube.row(2)(1, 1) == cube(2, 1, 1));
  CHECK(detail::DeclaredBy<decltype(cube.row(0).row(0))>::size == 2);
  const View<const Index, 3> middle = cube.rows(1, 3);
  CHECK(middle.size() == 12);
  CHECK(middle(1, 2, 0) == cube(2, 2, 0));
  CHECK_FALSE((std::is_convertible_v<View<float, 1>, Shaped<float, 3>>));
  CHECK_FALSE((std::is_convertible_v<View<const float, 1>, View<float, 1>>));
}

TEST_SUITE_END();
}  // namespace callsign::test
