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

using Transform = std::function<void(Sample&)>;
using PostProcess = std::function<std::vector<Candidate>(Dense, const Sample&)>;

// Each takes an entry of the bundle's infer_cfg.yml, and throws std::runtime_error for an unknown one.
Transform make_transform(const YAML::Node& settings);
PostProcess make_postprocess(const YAML::Node& settings);

// The mask as MaskPostProcess makes it. `scale` is the maps' cells for one of the original's pixels.
Instance with_mask(const Candidate& found, const Tensor& codes, const Tensor& maps, cv::Size2f scale);

}  // namespace ppcore
