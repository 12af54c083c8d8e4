// The work on either side of the network. It mirrors ppcore/processors/, class for class.
#pragma once

#include <yaml-cpp/yaml.h>

#include <functional>
#include <vector>

#include "ppcore/detector.h"

namespace ppcore {

struct Sample {
  cv::Mat image;  // RGB, with its channels interleaved
  cv::Size2f size;  // once resized, and before any padding
  cv::Size2f scale;  // resized over original
};

// What the network gives for one image.
struct Dense {
  std::vector<Box> boxes;  // in the input's pixels
  const float* scores;  // [boxes, classes]
  int classes;
};

// One of the network's outputs, for a batch of one.
struct Tensor {
  const float* values;
  std::vector<int64_t> shape;
};

struct Candidate : Detection {
  int row;  // of the network's outputs
};

using Decode = std::function<cv::Mat(const cv::Mat&)>;  // from BGR or grey of any depth to 8-bit RGB
using Transform = std::function<void(Sample&)>;
using PostProcess = std::function<std::vector<Candidate>(Dense, const Sample&)>;

// Each takes an entry of the bundle's infer_cfg.yml, and throws std::runtime_error for an unknown one.
Decode make_decode(const YAML::Node& stretch);
Transform make_transform(const YAML::Node& settings);
PostProcess make_postprocess(const YAML::Node& settings);

// The mask as MaskPostProcess makes it. `scale` is the maps' cells for one of the original's pixels.
Instance with_mask(const Candidate& found, const Tensor& codes, const Tensor& maps, cv::Size2f scale);

// Finds objects in overlapping tiles as well as in the whole image, and joins them.
class Slicing {
 public:
  using Find = std::function<std::vector<Instance>(const cv::Mat&, float threshold)>;

  explicit Slicing(const YAML::Node& settings);
  std::vector<Instance> find(const cv::Mat& image, float threshold, const Find& find_whole) const;

 private:
  std::vector<cv::Rect> windows(cv::Size image) const;
  bool are_one_object(const Detection& first, const Detection& second) const;

  std::array<int, 2> tile_;  // height and width
  std::array<double, 2> overlap_;
  bool merges_, is_over_smaller_;
  float match_threshold_;
};

}  // namespace ppcore
