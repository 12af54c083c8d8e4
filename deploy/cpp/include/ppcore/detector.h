// Runs a detection bundle that `ppcore export` wrote.
#pragma once

#include <array>
#include <filesystem>
#include <memory>
#include <opencv2/core.hpp>
#include <optional>
#include <string>
#include <vector>

namespace ppcore {

using Box = std::array<float, 4>;  // left, top, right, bottom

struct Detection {
  Box box;  // in the original image's pixels
  float score;
  int class_id;
};

struct Instance {
  Detection detection;
  cv::Rect window;  // the box, in whole pixels
  cv::Mat mask;  // 8-bit and of the window's size: 255 on the object, and 0 elsewhere
};

class Detector {
 public:
  // Throws std::runtime_error, with the file and the cause, if the bundle cannot be used.
  // With 0 threads, ONNX Runtime uses every core.
  explicit Detector(const std::filesystem::path& bundle, int threads = 0);
  Detector(Detector&&) noexcept;
  Detector& operator=(Detector&&) noexcept;
  ~Detector();

  // The objects in a BGR or grey image, as cv::imread gives it, best first. One of more than 8 bits gets
  // the model's stretch. The threshold defaults to the model's own. Several threads may call this at once.
  std::vector<Detection> detect(const cv::Mat& bgr, std::optional<float> threshold = std::nullopt) const;

  // The same objects with their masks. Throws std::runtime_error unless the model has_masks().
  std::vector<Instance> segment(const cv::Mat& bgr, std::optional<float> threshold = std::nullopt) const;

  bool has_masks() const;
  const std::vector<std::string>& class_names() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace ppcore
