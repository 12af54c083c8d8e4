#include <algorithm>
#include <opencv2/imgproc.hpp>
#include <stdexcept>

#include "processing.h"

namespace ppcore {
namespace {

cv::Size size_of(const YAML::Node& size) {
  return size.IsSequence() ? cv::Size(size[1].as<int>(), size[0].as<int>()) : cv::Size(size.as<int>(), size.as<int>());
}

Transform resize(const YAML::Node& settings, bool turns_with_image) {
  const cv::Size target = size_of(settings["target_size"]);
  const bool keep_ratio = settings["keep_ratio"].as<bool>();
  const int interpolation = settings["interp"].as<int>();
  return [=](Sample& sample) {
    const double width = sample.image.cols, height = sample.image.rows;
    cv::Size wanted = target;
    if (keep_ratio) {
      cv::Size room = target;
      if (turns_with_image && (width < height) != (room.width < room.height)) std::swap(room.width, room.height);
      const double scale = std::min(room.width / width, room.height / height);
      wanted = {std::max(1, int(scale * width + 0.5)), std::max(1, int(scale * height + 0.5))};
    }
    const double scale_x = wanted.width / width, scale_y = wanted.height / height;
    cv::Mat resized;  // the tiles of an image share its pixels
    cv::resize(sample.image, resized, {}, scale_x, scale_y, interpolation);
    sample.image = resized;
    sample.size = sample.image.size();
    sample.scale = {float(sample.scale.width * scale_x), float(sample.scale.height * scale_y)};
  };
}

Transform normalize(const YAML::Node& settings) {
  const double scale = settings["is_scale"].as<bool>() ? 1.0 / 255 : 1.0;
  const bool standardizes = settings["norm_type"].as<std::string>() == "mean_std";
  cv::Matx34d affine = cv::Matx34d::zeros();
  for (int channel = 0; channel < 3; ++channel) {
    const double mean = standardizes ? settings["mean"][channel].as<double>() : 0;
    const double deviation = standardizes ? settings["std"][channel].as<double>() : 1;
    affine(channel, channel) = scale / deviation;
    affine(channel, 3) = -mean / deviation;
  }
  return [=](Sample& sample) {
    sample.image.convertTo(sample.image, CV_32F);
    cv::transform(sample.image, sample.image, affine);
  };
}

void pad_to(Sample& sample, int height, int width, cv::Scalar colour = {}) {
  cv::copyMakeBorder(sample.image, sample.image, 0, height - sample.image.rows, 0, width - sample.image.cols,
                     cv::BORDER_CONSTANT | cv::BORDER_ISOLATED, colour);
}

Transform pad(const YAML::Node& settings) {
  const cv::Size least = size_of(settings["size"]);
  const int stride = settings["size_divisor"].as<int>();
  const YAML::Node fill = settings["fill_value"];
  cv::Scalar colour;
  for (int channel = 0; channel < 3; ++channel) colour[channel] = (fill.IsSequence() ? fill[channel] : fill).as<double>();
  return [=](Sample& sample) {
    const auto padded = [=](int side, int wanted) { return side <= wanted ? wanted : (side + stride - 1) / stride * stride; };
    sample.image.convertTo(sample.image, CV_32F);
    pad_to(sample, padded(sample.image.rows, least.height), padded(sample.image.cols, least.width), colour);
  };
}

Transform pad_to_size(const YAML::Node& settings) {
  return [size = settings["size"].as<std::array<int, 2>>()](Sample& sample) { pad_to(sample, size[0], size[1]); };
}

Transform pad_to_stride(const YAML::Node& settings) {
  const int stride = std::max(1, settings["pad_to_stride"].as<int>());
  return [=](Sample& sample) {
    const auto rounded_up = [=](int length) { return (length + stride - 1) / stride * stride; };
    pad_to(sample, rounded_up(sample.image.rows), rounded_up(sample.image.cols));
  };
}

}  // namespace

Transform make_transform(const YAML::Node& settings) {
  const auto name = settings["name"].as<std::string>();
  if (name == "Resize" || name == "ResizeToFit") return resize(settings, /*turns_with_image=*/name == "Resize");
  if (name == "NormalizeImage") return normalize(settings);
  if (name == "Pad") return pad(settings);
  if (name == "PadBatch") return pad_to_stride(settings);
  if (name == "PadToSize") return pad_to_size(settings);
  // Decoding comes before any slicing, and the channels are moved first once all the transforms are done.
  if (name == "Decode" || name == "Permute") return [](Sample&) {};
  throw std::runtime_error("the transform " + name + " has no C++ form. Add it to preprocess.cpp");
}

}  // namespace ppcore
