#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "processing.h"

namespace ppcore {
namespace {

using Candidates = std::vector<Candidate>;
using Nms = std::function<Candidates(const Dense&)>;

float area(float width, float height, float pixel) {
  return width < 0 || height < 0 ? 0 : (width + pixel) * (height + pixel);
}

// `pixel` is added to every length.
float iou(const Box& a, const Box& b, float pixel) {
  const float shared = area(std::min(a[2], b[2]) - std::max(a[0], b[0]),
                            std::min(a[3], b[3]) - std::max(a[1], b[1]), pixel);
  const float both = area(a[2] - a[0], a[3] - a[1], pixel) + area(b[2] - b[0], b[3] - b[1], pixel);
  return shared / std::max(both - shared, 1e-30f);
}

// A negative count keeps all.
Candidates best(Candidates found, int count) {
  std::stable_sort(found.begin(), found.end(), [](const auto& a, const auto& b) { return a.score > b.score; });
  if (count >= 0 && size_t(count) < found.size()) found.resize(count);
  return found;
}

// Every (box, class) pair above the threshold, best first, with at most `per_class` of a class.
Candidates candidates(const Dense& dense, float threshold, int per_class) {
  Candidates found, allowed;
  const float* score = dense.scores;
  for (int row = 0; row < int(dense.boxes.size()); ++row) {
    for (int class_id = 0; class_id < dense.classes; ++class_id, ++score) {
      if (*score > threshold) found.push_back({{dense.boxes[row], *score, class_id}, row});
    }
  }
  std::vector<int> counts(dense.classes);
  for (const Candidate& each : best(std::move(found), -1)) {
    if (per_class < 0 || counts[each.class_id]++ < per_class) allowed.push_back(each);
  }
  return allowed;
}

struct NmsSettings {
  explicit NmsSettings(const YAML::Node& settings)
      : score_threshold(settings["score_threshold"].as<float>()),
        per_class(settings["nms_top_k"].as<int>()),
        limit(settings["keep_top_k"].as<int>()),
        pixel(settings["normalized"].as<bool>() ? 0 : 1) {}

  float score_threshold;
  int per_class, limit;
  float pixel;
};

Nms multiclass_nms(const YAML::Node& settings) {
  const NmsSettings nms(settings);
  const float most_overlap = settings["nms_threshold"].as<float>();
  return [=](const Dense& dense) {
    Candidates kept;
    for (const Candidate& each : candidates(dense, nms.score_threshold, nms.per_class)) {
      if (int(kept.size()) == nms.limit) break;
      const auto clashes = [&](const Candidate& better) {
        return better.class_id == each.class_id && iou(better.box, each.box, nms.pixel) > most_overlap;
      };
      if (std::none_of(kept.begin(), kept.end(), clashes)) kept.push_back(each);
    }
    return kept;
  };
}

Nms matrix_nms(const YAML::Node& settings) {
  const NmsSettings nms(settings);
  const float least = settings["post_threshold"].as<float>(), sigma = settings["gaussian_sigma"].as<float>();
  const bool is_gaussian = settings["use_gaussian"].as<bool>();
  const int background = settings["background_label"].as<int>();
  struct Rival {
    Box box;
    float crowding;  // its own largest IoU with a better box
  };
  return [=](const Dense& dense) {
    std::vector<std::vector<Rival>> rivals(dense.classes);
    Candidates kept;  // best first
    for (Candidate each : candidates(dense, nms.score_threshold, nms.per_class)) {
      if (each.class_id == background) continue;
      // Scores only fall, so no later candidate can displace a full list.
      if (int(kept.size()) == nms.limit && (kept.empty() || kept.back().score >= each.score)) break;
      float decay = 1, crowding = 0;
      for (const Rival& rival : rivals[each.class_id]) {
        const float overlap = iou(each.box, rival.box, nms.pixel);
        crowding = std::max(crowding, overlap);
        if (is_gaussian) {
          decay = std::min(decay, std::exp((rival.crowding * rival.crowding - overlap * overlap) * sigma));
        } else if (rival.crowding < 1) {
          decay = std::min(decay, (1 - overlap) / (1 - rival.crowding));
        }
      }
      rivals[each.class_id].push_back({each.box, crowding});
      each.score *= decay;
      if (each.score <= least) continue;
      const auto is_worse = [&](const Candidate& other) { return other.score < each.score; };
      kept.insert(std::find_if(kept.begin(), kept.end(), is_worse), each);
      if (nms.limit >= 0 && int(kept.size()) > nms.limit) kept.pop_back();
    }
    return kept;
  };
}

Nms make_nms(const YAML::Node& settings) {
  const auto name = settings["name"].as<std::string>();
  if (name == "MultiClassNMS") return multiclass_nms(settings);
  if (name == "MatrixNMS") return matrix_nms(settings);
  throw std::runtime_error(name + " has no C++ form. Add it to postprocess.cpp");
}

// The size and the scale along the axis of a box's coordinate.
float size_at(const Sample& sample, int side) { return side % 2 ? sample.size.height : sample.size.width; }
float scale_at(const Sample& sample, int side) { return side % 2 ? sample.scale.height : sample.scale.width; }

template <typename Move>
void move_sides(Dense& dense, Move move) {
  for (Box& box : dense.boxes) {
    for (int side = 0; side < 4; ++side) box[side] = move(box[side], side);
  }
}

PostProcess anchor_free(const YAML::Node& settings, bool clip) {
  return [nms = make_nms(settings["nms"]), clip](Dense dense, const Sample& sample) {
    move_sides(dense, [&](float value, int side) {
      return (clip ? std::clamp(value, 0.0f, size_at(sample, side)) : value) / scale_at(sample, side);
    });
    return nms(dense);
  };
}

PostProcess anchor_based(const YAML::Node& settings) {
  const bool clip = settings["decode"]["clip_bbox"].as<bool>();
  return [nms = make_nms(settings["nms"]), clip](Dense dense, const Sample& sample) {
    // As in Paddle's yolo_box, the original size is truncated, and the far edges stop a pixel short.
    move_sides(dense, [&](float value, int side) {
      const float original = std::trunc(size_at(sample, side) / scale_at(sample, side));
      value *= original / size_at(sample, side);
      return !clip ? value : side < 2 ? std::max(value, 0.0f) : std::min(value, original - 1);
    });
    return nms(dense);
  };
}

PostProcess queries(const YAML::Node& settings) {
  const int limit = settings["num_top_queries"].as<int>();
  const bool has_many_classes = settings["use_focal_loss"].as<bool>();
  return [=](Dense dense, const Sample& sample) {
    move_sides(dense, [&](float value, int side) {
      return value * (std::floor(size_at(sample, side) / scale_at(sample, side) + 0.5f) / size_at(sample, side));
    });
    if (has_many_classes) return best(candidates(dense, -1, -1), limit);
    Candidates found;
    const float* row = dense.scores;
    for (const Box& box : dense.boxes) {
      const float* top = std::max_element(row, row + dense.classes);
      found.push_back({{box, *top, int(top - row)}, int(found.size())});
      row += dense.classes;
    }
    return best(std::move(found), limit);
  };
}

}  // namespace

PostProcess make_postprocess(const YAML::Node& settings) {
  const auto name = settings["name"].as<std::string>();
  if (name == "DensePostProcess") return anchor_free(settings, settings["clip"].as<bool>());
  if (name == "MaskPostProcess") return anchor_free(settings, /*clip=*/true);
  if (name == "BBoxPostProcess") return anchor_based(settings);
  if (name == "DETRPostProcess") return queries(settings);
  if (name == "RotatedPostProcess" || name == "KeypointPostProcess") {
    const std::string shapes = name == "RotatedPostProcess" ? "rotated boxes" : "keypoints";
    throw std::runtime_error("gives " + shapes + ", which have no C++ form. Run this bundle from Python");
  }
  throw std::runtime_error(name + " has no C++ form. Add it to postprocess.cpp");
}

}  // namespace ppcore
