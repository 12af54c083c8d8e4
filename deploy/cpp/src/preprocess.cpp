#include <algorithm>
#include <opencv2/imgproc.hpp>
#include <stdexcept>

#include "processing.h"

namespace ppcore {
namespace {

Transform resize(const YAML::Node& settings) {
  const YAML::Node size = settings["target_size"];
  const cv::Size target = size.IsSequence() ? cv::Size(size[1].as<int>(), size[0].as<int>())
                                            : cv::Size(size.as<int>(), size.as<int>());
  const bool keep_ratio = settings["keep_ratio"].as<bool>();
  const int interpolation = settings["interp"].as<int>();
  return [=](Sample& sample) {
    const double width = sample.image.cols, height = sample.image.rows;
    cv::Size wanted = target;
    if (keep_ratio) {
      const double scale = std::min(std::min(target.width, target.height) / std::min(width, height),
                                    std::max(target.width, target.height) / std::max(width, height));
      wanted = {std::max(1, int(scale * width + 0.5)), std::max(1, int(scale * height + 0.5))};
    }
    const double scale_x = wanted.width / width, scale_y = wanted.height / height;
    cv::resize(sample.image, sample.image, {}, scale_x, scale_y, interpolation);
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

Transform pad(const YAML::Node& settings) {
  const int stride = std::max(1, settings["pad_to_stride"].as<int>());
  return [=](Sample& sample) {
    const auto shortfall = [=](int length) { return (stride - length % stride) % stride; };
    cv::copyMakeBorder(sample.image, sample.image, 0, shortfall(sample.image.rows), 0,
                       shortfall(sample.image.cols), cv::BORDER_CONSTANT, cv::Scalar::all(0));
  };
}

}  // namespace

Transform make_transform(const YAML::Node& settings) {
  const auto name = settings["name"].as<std::string>();
  if (name == "Resize") return resize(settings);
  if (name == "NormalizeImage") return normalize(settings);
  if (name == "PadBatch") return pad(settings);
  if (name == "Decode" && settings["stretch"] && !settings["stretch"].IsNull()) {
    throw std::runtime_error("sets a stretch for 16-bit images, which has no C++ form. Run this bundle from Python");
  }
  // The caller decodes, and the channels are moved first once all the transforms are done.
  if (name == "Decode" || name == "Permute") return [](Sample&) {};
  throw std::runtime_error("the transform " + name + " has no C++ form. Add it to preprocess.cpp");
}

}  // namespace ppcore
