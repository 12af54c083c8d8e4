#include <algorithm>
#include <cmath>

#include "processing.h"

namespace ppcore {
namespace {

constexpr float kEdge = 3;  // pixels from a tile's inner edge within which a box counts as cut off
constexpr float kCutPriority = 0.5;  // so that a whole view of an object beats a confident view of its half

// A setting that is [down, across], or one number for both.
template <typename Number>
std::array<Number, 2> pair_of(const YAML::Node& value) {
  if (!value.IsSequence()) return {value.as<Number>(), value.as<Number>()};
  return {value[0].as<Number>(), value[value.size() - 1].as<Number>()};
}

std::vector<cv::Range> spans(int length, int side, double overlap) {
  std::vector<cv::Range> found;
  const int step = std::max(1, int(std::lrint(side * (1 - overlap))));
  for (int start = 0; start < length - side; start += step) found.emplace_back(start, start + side);
  found.emplace_back(std::max(length - side, 0), length);
  return found;
}

Box sides_of(const cv::Rect2f& window) { return {window.x, window.y, window.br().x, window.br().y}; }

float area(float width, float height) { return std::max(width, 0.0f) * std::max(height, 0.0f); }

}  // namespace

Slicing::Slicing(const YAML::Node& settings)
    : tile_(pair_of<int>(settings["slice_size"])),
      overlap_(pair_of<double>(settings["overlap_ratio"])),
      merges_(settings["combine_method"].as<std::string>() == "nms"),
      is_over_smaller_(settings["match_metric"].as<std::string>() == "ios"),
      match_threshold_(settings["match_threshold"].as<float>()) {}

std::vector<cv::Rect> Slicing::windows(cv::Size image) const {
  std::vector<cv::Rect> found{{{}, image}};
  for (const cv::Range& rows : spans(image.height, tile_[0], overlap_[0])) {
    for (const cv::Range& columns : spans(image.width, tile_[1], overlap_[1])) {
      const cv::Rect window(columns.start, rows.start, columns.size(), rows.size());
      if (window != found[0]) found.push_back(window);
    }
  }
  return found;
}

bool Slicing::are_one_object(const Detection& first, const Detection& second) const {
  const Box &a = first.box, &b = second.box;
  const float shared = area(std::min(a[2], b[2]) - std::max(a[0], b[0]), std::min(a[3], b[3]) - std::max(a[1], b[1]));
  const float own = area(a[2] - a[0], a[3] - a[1]), other = area(b[2] - b[0], b[3] - b[1]);
  const float whole = is_over_smaller_ ? std::min(own, other) : own + other - shared;
  return first.class_id == second.class_id && shared / std::max(whole, 1e-6f) > match_threshold_;
}

std::vector<Instance> Slicing::find(const cv::Mat& image, float threshold, const Find& find_whole) const {
  struct View {
    Instance object;
    cv::Rect tile;
    float priority;
  };
  std::vector<View> views, kept;
  const Box outer = sides_of(cv::Rect({}, image.size()));
  for (const cv::Rect& tile : windows(image.size())) {
    const Box frame = sides_of(tile);
    // A whole box below the threshold may still displace a cut one above it.
    for (Instance& object : find_whole(image(tile), threshold * kCutPriority)) {
      bool is_cut = false;
      for (int side = 0; side < 4; ++side) {
        const float place = object.detection.box[side] += frame[side % 2];
        is_cut |= std::abs(place - frame[side]) < kEdge && frame[side] != outer[side];
      }
      if (!object.window.empty()) object.window += tile.tl();
      views.push_back({object, tile, object.detection.score * (is_cut ? kCutPriority : 1)});
    }
  }
  std::stable_sort(views.begin(), views.end(), [](const View& a, const View& b) { return a.priority > b.priority; });
  std::vector<Instance> found;
  for (const View& view : views) {
    // Within a window, the model's NMS has decided.
    const auto displaces = [&](const View& better) {
      return better.tile != view.tile && are_one_object(better.object.detection, view.object.detection);
    };
    if (merges_ && std::any_of(kept.begin(), kept.end(), displaces)) continue;
    kept.push_back(view);
    if (view.object.detection.score >= threshold) found.push_back(view.object);
  }
  std::stable_sort(found.begin(), found.end(),
                   [](const Instance& a, const Instance& b) { return a.detection.score > b.detection.score; });
  return found;
}

}  // namespace ppcore
