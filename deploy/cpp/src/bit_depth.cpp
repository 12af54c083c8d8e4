#include <algorithm>
#include <cmath>
#include <opencv2/imgproc.hpp>
#include <stdexcept>

#include "processing.h"

namespace ppcore {
namespace {

using Range = std::array<double, 2>;  // the levels that become black and white

constexpr double kClipped = 0.001;  // the share at either end that `auto` gives up

// Between the two nearest values, as NumPy's is. It reorders them.
double quantile(std::vector<float>& values, double share) {
  const double place = share * (values.size() - 1);
  const auto below = values.begin() + size_t(place);
  std::nth_element(values.begin(), below, values.end());
  const double above = below + 1 == values.end() ? *below : *std::min_element(below + 1, values.end());
  return *below + (above - *below) * (place - std::floor(place));
}

Range own_range(std::vector<float> finite) {
  for (const double clipped : {kClipped, 0.0}) {
    if (finite.empty()) break;
    const Range range{quantile(finite, clipped), quantile(finite, 1 - clipped)};
    if (range[0] < range[1]) return range;
  }
  return {0, 65535};
}

Range range_of_type(const std::vector<float>& finite, bool is_float) {
  const double peak = finite.empty() ? 0 : *std::max_element(finite.begin(), finite.end());
  return {0, is_float && peak <= 1 ? 1 : peak <= 255 ? 255 : std::max(peak, 65535.0)};
}

}  // namespace

Decode make_decode(const YAML::Node& stretch) {
  const bool is_auto = stretch && stretch.IsScalar();
  const auto fixed = stretch && stretch.IsSequence() ? std::optional(stretch.as<Range>()) : std::nullopt;
  return [=](const cv::Mat& image) {
    if (image.empty() || (image.channels() != 1 && image.channels() != 3)) {
      throw std::runtime_error("the image must be BGR or grey");
    }
    cv::Mat bytes = image, rgb;
    if (image.depth() != CV_8U) {
      cv::Mat1f levels;
      image.reshape(1).convertTo(levels, CV_32F);
      std::vector<float> finite;
      if (!fixed) std::copy_if(levels.begin(), levels.end(), back_inserter(finite), [](float x) { return std::isfinite(x); });
      const bool is_float = image.depth() == CV_32F || image.depth() == CV_64F;
      const Range range = fixed ? *fixed : is_auto ? own_range(std::move(finite)) : range_of_type(finite, is_float);
      const float low = range[0], gain = 255 / (range[1] - range[0]);
      cv::Mat1b stretched(levels.size());
      std::transform(levels.begin(), levels.end(), stretched.begin(), [=](float level) {
        return std::isfinite(level) ? uchar(std::lrint(std::clamp((level - low) * gain, 0.0f, 255.0f))) : uchar(0);
      });
      bytes = cv::Mat(stretched).reshape(image.channels());
    }
    cv::cvtColor(bytes, rgb, image.channels() == 1 ? cv::COLOR_GRAY2RGB : cv::COLOR_BGR2RGB);
    return rgb;
  };
}

}  // namespace ppcore
