#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "processing.h"

namespace ppcore {
namespace {

// A place among some cells, as the two that it lies between.
struct Between {
  int low, high;
  float share;  // of the higher

  Between(double place, int count) {
    const float inside = std::clamp(float(place - 0.5), 0.0f, count - 1.0f);
    low = int(inside);
    high = std::min(low + 1, count - 1);
    share = inside - low;
  }
};

// Where the middles of `length` pixels from `start` fall, once they are moved by `-origin` and scaled.
std::vector<Between> places(int start, int length, double origin, double scale, int count) {
  std::vector<Between> found;
  for (int pixel = start; pixel < start + length; ++pixel) found.emplace_back((pixel + 0.5 - origin) * scale, count);
  return found;
}

float bilinear(const cv::Mat1f& cells, const Between& x, const Between& y) {
  const auto across = [&](const float* row) { return row[x.low] + x.share * (row[x.high] - row[x.low]); };
  const float upper = across(cells[y.low]);
  return upper + y.share * (across(cells[y.high]) - upper);
}

cv::Rect rounded(const Box& box) {
  const int left = std::lrint(box[0]), top = std::lrint(box[1]);
  return {left, top, int(std::lrint(box[2])) - left, int(std::lrint(box[3])) - top};
}

}  // namespace

// A code is a weight for each of the maps, then a square grid that is laid over the box. A pixel is in the mask
// if the two add up to more than 0 there.
Instance with_mask(const Candidate& found, const Tensor& codes, const Tensor& maps, cv::Size2f scale) {
  const Box& box = found.box;
  const cv::Rect window = rounded(box);
  if (window.empty()) return {found, {}, {}};
  const int count = maps.shape.at(1), height = maps.shape.at(2), width = maps.shape.at(3);
  const int length = codes.shape.at(2), side = std::lround(std::sqrt(std::max(length - count, 0)));
  if (side == 0 || count + side * side != length) {
    throw std::runtime_error("the network's codes do not fit its maps. Export the model again");
  }
  const float* code = codes.values + size_t(found.row) * length;
  const cv::Mat1f grid(side, side, const_cast<float*>(code + count));

  const auto xs = places(window.x, window.width, 0, scale.width, width);
  const auto ys = places(window.y, window.height, 0, scale.height, height);
  const auto grid_xs = places(window.x, window.width, box[0], side / (box[2] - box[0]), side);
  const auto grid_ys = places(window.y, window.height, box[1], side / (box[3] - box[1]), side);

  // Only the cells under the box are mixed, and only those are read.
  const cv::Rect cells(cv::Point(xs.front().low, ys.front().low), cv::Point(xs.back().high + 1, ys.back().high + 1));
  cv::Mat1f mix(height, width), part = mix(cells);
  part = 0;
  for (int index = 0; index < count; ++index) {
    const cv::Mat1f map(height, width, const_cast<float*>(maps.values + size_t(index) * height * width));
    cv::scaleAdd(map(cells), code[index], part, part);
  }

  cv::Mat1b mask(window.size());
  for (int y = 0; y < mask.rows; ++y) {
    for (int x = 0; x < mask.cols; ++x) {
      mask(y, x) = bilinear(mix, xs[x], ys[y]) + bilinear(grid, grid_xs[x], grid_ys[y]) > 0 ? 255 : 0;
    }
  }
  return {found, window, mask};
}

}  // namespace ppcore
