// Runs the bundle. It mirrors ppcore/processors/, and needs runtime.js and bundle.js before it:
//   const model = await loadModel();
//   const found = await model.predict(context.getImageData(0, 0, width, height));
// A detector gives a list of {label, classId, score, box: [left, top, right, bottom], mask}, best first. A mask is
// {left, top, width, height, pixels}, with 1 on the object. A classifier gives {label, classId, score} for each class.
const loadModel = (() => {
  const { processor, inputs } = BUNDLE;
  const steps = [...processor.sample_transforms, ...processor.batch_transforms];
  const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
  const byScore = (a, b) => b.score - a.score;
  const named = each => ({ label: processor.class_names[each.classId], ...each });

  // Before the network. A canvas resizes as each browser likes, so OpenCV's resizing is done here.

  function sizeFor(step, height, width) {
    const target = [step.target_size, step.target_size].flat().slice(-2);
    if (!step.keep_ratio) return target;
    const [short, long] = [Math.min(...target), Math.max(...target)];
    const [down, across] = step.name === "ResizeToFit" ? target : height < width ? [short, long] : [long, short];
    const scale = Math.min(down / height, across / width);
    return [height, width].map(side => Math.max(1, Math.floor(side * scale + 0.5)));
  }

  // The first source pixel of the one at `index`, and the weights from there on. `step` is old over new.
  function taps(interp, index, step, shrinks) {
    const start = index * step, centre = start + step / 2 - 0.5, first = Math.floor(centre), t = centre - first;
    if (interp === 0) return [Math.floor(start), [1]];
    if (interp === 1) return [first, [1 - t, t]];
    if (interp === 2) {
      const near = x => (1.25 * x - 2.25) * x * x + 1, far = x => ((3.75 - 0.75 * x) * x - 6) * x + 3;
      return [first - 1, [far(1 + t), near(t), near(1 - t), far(2 - t)]];
    }
    const low = Math.floor(start);
    if (!shrinks) {
      const share = Math.max(0, index + 1 - (low + 1) / step) % 1;
      return [low, [1 - share, share]];
    }
    const covered = (_, n) => (Math.min(low + n + 1, start + step) - Math.max(low + n, start)) / step;
    return [low, Array.from({ length: Math.ceil(start + step) - low }, covered)];
  }

  function resized(image, [height, width], interp) {
    const shrinks = height <= image.height && width <= image.width;
    const along = (length, old) => Array.from({ length }, (_, index) => {
      const [first, weights] = taps(interp, index, old / length, shrinks);
      return { weights, places: weights.map((_, n) => clamp(first + n, 0, old - 1)) };
    });
    const columns = along(width, image.width), source = image.data, data = new Uint8ClampedArray(4 * width * height);
    let place = 0;
    for (const row of along(height, image.height)) {
      for (const column of columns) {
        let red = 0, green = 0, blue = 0;
        for (let y = 0; y < row.places.length; y++) {
          for (let x = 0; x < column.places.length; x++) {
            const from = 4 * (row.places[y] * image.width + column.places[x]), weight = row.weights[y] * column.weights[x];
            red += weight * source[from], green += weight * source[from + 1], blue += weight * source[from + 2];
          }
        }
        data[place] = red, data[place + 1] = green, data[place + 2] = blue;
        place += 4;
      }
    }
    return { data, width, height };
  }

  function preprocess(photo) {
    let image = photo, padded = null, fill = null, gain = [1, 1, 1], shift = [0, 0, 0];
    for (const step of steps) {
      if (step.name.startsWith("Resize")) image = resized(image, sizeFor(step, image.height, image.width), step.interp);
      if (step.name === "Pad") {
        const stride = step.size_divisor, least = Array.isArray(step.size) ? step.size : [step.size, step.size];
        padded = [image.height, image.width].map((side, n) => side <= least[n] ? least[n] : Math.ceil(side / stride) * stride);
        fill = Array.isArray(step.fill_value) ? step.fill_value : Array(3).fill(step.fill_value);
      }
      if (step.name === "PadToSize") padded = step.size;
      if (step.name === "PadBatch") {
        const stride = step.pad_to_stride || 1;
        padded = (padded ?? [image.height, image.width]).map(side => Math.ceil(side / stride) * stride);
      }
      if (step.name === "NormalizeImage") {
        const [mean, std] = step.norm_type === "mean_std" ? [step.mean, step.std] : [[0, 0, 0], [1, 1, 1]];
        gain = std.map(each => 1 / each / (step.is_scale ? 255 : 1));
        shift = mean.map((each, channel) => -each / std[channel]);
        fill = fill?.map((each, channel) => each * gain[channel] + shift[channel]);
      }
    }
    const [height, width] = padded ?? [image.height, image.width], values = new Float32Array(3 * height * width);
    for (let channel = 0; channel < 3; channel++) {
      if (fill) values.fill(fill[channel], channel * height * width, (channel + 1) * height * width);
      for (let y = 0; y < image.height; y++) {
        for (let x = 0; x < image.width; x++) {
          values[(channel * height + y) * width + x] = image.data[4 * (y * image.width + x) + channel] * gain[channel] + shift[channel];
        }
      }
    }
    const scale = [image.width / photo.width, image.height / photo.height];
    const batch = {
      image: new ort.Tensor(values, [1, 3, height, width]),
      im_shape: new ort.Tensor(Float32Array.of(image.height, image.width), [1, 2]),
      scale_factor: new ort.Tensor(Float32Array.of(scale[1], scale[0]), [1, 2]),
    };
    return { feed: Object.fromEntries(Object.keys(inputs).map(name => [name, batch[name]])), scale };
  }

  // After the network

  function classes({ logits }) {
    const most = Math.max(...logits.data), powers = Array.from(logits.data, each => Math.exp(each - most));
    const total = powers.reduce((a, b) => a + b);
    return powers.map((each, classId) => named({ classId, score: each / total })).sort(byScore);
  }

  function objects(outputs, scale, photo, threshold) {
    const step = processor.find_boxes, scores = outputs.scores.data, count = outputs.scores.dims[2];
    const extent = [photo.width, photo.height], least = step.nms?.score_threshold ?? -1;
    const side = (value, index) => {
      if (step.decode?.clip_bbox) return index < 2 ? Math.max(value, 0) : Math.min(value, extent[index % 2] - 1);
      return step.clip || step.name === "MaskPostProcess" ? clamp(value, 0, extent[index % 2]) : value;
    };
    const found = [];
    scores.forEach((score, place) => {
      if (score < threshold || score <= least) return;
      const row = Math.floor(place / count), sides = outputs.boxes.data.subarray(4 * row, 4 * row + 4);
      found.push({ classId: place % count, score, row, box: Array.from(sides, (value, n) => side(value / scale[n % 2], n)) });
    });
    found.sort(byScore);
    return (step.nms ? suppressed(found, step.nms) : bestQueries(found, step))
      .filter(each => processor.classes?.includes(processor.class_names[each.classId]) ?? true)
      .map(({ row, ...each }) => named(step.name === "MaskPostProcess"
        ? { ...each, mask: mask(each.box, row, outputs, scale.map(value => value / step.stride)) } : each));
  }

  function bestQueries(found, step) {
    const seen = new Set();
    return found.filter(({ row }) => step.use_focal_loss || !seen.has(row) && seen.add(row)).slice(0, step.num_top_queries);
  }

  function suppressed(found, nms) {
    const pixel = nms.normalized ? 0 : 1, kept = [], tried = processor.class_names.map(() => 0);
    const area = (left, top, right, bottom) => right < left || bottom < top ? 0 : (right - left + pixel) * (bottom - top + pixel);
    const iou = (a, b) => {
      const shared = area(Math.max(a[0], b[0]), Math.max(a[1], b[1]), Math.min(a[2], b[2]), Math.min(a[3], b[3]));
      return shared / (area(...a) + area(...b) - shared);
    };
    for (const each of found) {
      if (kept.length === nms.keep_top_k) break;
      if (nms.nms_top_k >= 0 && tried[each.classId]++ >= nms.nms_top_k) continue;
      if (!kept.some(other => other.classId === each.classId && iou(other.box, each.box) > nms.nms_threshold)) kept.push(each);
    }
    return kept;
  }

  // A code is a weight for each of the maps, then a square grid that is laid over the box.
  function mask(box, row, { codes, maps }, toCells) {
    const [, count, rows, columns] = maps.dims, length = codes.dims[2], side = Math.sqrt(length - count);
    const code = codes.data.subarray(row * length, (row + 1) * length), grid = code.subarray(count);
    const mix = new Float32Array(rows * columns);
    for (let map = 0; map < count; map++) {
      for (let cell = 0; cell < mix.length; cell++) mix[cell] += code[map] * maps.data[map * mix.length + cell];
    }
    const [left, top, right, bottom] = box.map(Math.round);
    const width = Math.max(right - left, 0), height = Math.max(bottom - top, 0), pixels = new Uint8Array(width * height);
    for (let place = 0; place < pixels.length; place++) {
      const x = left + place % width + 0.5, y = top + Math.floor(place / width) + 0.5;
      const coarse = bilinear(grid, side, side, (x - box[0]) / (box[2] - box[0]) * side, (y - box[1]) / (box[3] - box[1]) * side);
      pixels[place] = bilinear(mix, columns, rows, x * toCells[0], y * toCells[1]) + coarse > 0;
    }
    return { left, top, width, height, pixels };
  }

  function bilinear(cells, columns, rows, x, y) {
    x = clamp(x - 0.5, 0, columns - 1), y = clamp(y - 0.5, 0, rows - 1);
    const place = Math.floor(y) * columns + Math.floor(x), right = x % 1 ? 1 : 0, below = y % 1 ? columns : 0;
    const upper = cells[place] + x % 1 * (cells[place + right] - cells[place]);
    const lower = cells[place + below] + x % 1 * (cells[place + below + right] - cells[place + below]);
    return upper + y % 1 * (lower - upper);
  }

  function bytes(base64) {
    if (Uint8Array.fromBase64) return Uint8Array.fromBase64(base64);
    const text = atob(base64);
    return new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
  }

  return async () => {
    // More threads would need a server that sends special headers.
    const wasmPaths = { mjs: URL.createObjectURL(new Blob([bytes(RUNTIME.mjs)], { type: "text/javascript" })) };
    Object.assign(ort.env.wasm, { numThreads: 1, wasmBinary: bytes(RUNTIME.wasm), wasmPaths });
    const session = await ort.InferenceSession.create(bytes(BUNDLE.onnx));
    return {
      async predict(photo, threshold = processor.threshold) {
        const { feed, scale } = preprocess(photo), outputs = await session.run(feed);
        return processor.find_boxes ? objects(outputs, scale, photo, threshold) : classes(outputs);
      },
    };
  };
})();
