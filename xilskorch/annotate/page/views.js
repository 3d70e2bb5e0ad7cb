// One row on the screen. Each view has `node`, `showMarks(marks)` and `showWeights(weights)`.
// With an `editor` it can be marked.

const MARK_CLASSES = ["", "wrong", "right-reason"];
const MARK_COLOURS = [null, [199, 24, 168], [0, 190, 160]];
const WIDE = 2; // the proportions from which two photos stand one above the other
const FOR = [229, 53, 43], AGAINST = [43, 111, 229];

function markClass(marks, unit) {
  return `${MARK_CLASSES[marks.at(unit)]} ${marks.at(unit) && !marks.own[unit] ? "inherited" : ""}`;
}

function fill(canvas, colourOf) {
  const image = new ImageData(canvas.width, canvas.height);
  for (let unit = 0; unit < canvas.width * canvas.height; unit++) {
    const colour = colourOf(unit);
    if (colour) image.data.set(colour, 4 * unit);
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}

// A photo under its marks, and under its explanation if `explained`.
function picture(row, explained, editor) {
  const { width, height } = row;
  const heat = h("canvas", { width, height }), paint = h("canvas", { width, height, className: "marks" });
  const edges = h("canvas", { width: Math.ceil(600 * Math.sqrt(row.aspect)), height: Math.ceil(600 / Math.sqrt(row.aspect)) });
  const className = `picture ${explained ? "explained" : ""} ${width <= 32 ? "coarse" : ""}`;
  const node = h("div", { className }, h("img", { src: row.picture, alt: row.name }), heat, paint, edges);
  node.style.setProperty("--aspect", row.aspect);
  if (editor) makePaintable(node, row, editor);
  return {
    node,
    showWeights(weights) {
      // Most of a map is faint beside its few peaks, so the colour is full from the 99th percentile on.
      const top = weights?.map(Math.abs).sort()[Math.floor(0.99 * weights.length)] || 127;
      const colourOf = (weight) => [...(weight > 0 ? FOR : AGAINST), (225 * Math.min(Math.abs(weight), top)) / top];
      fill(heat, (unit) => explained && weights && colourOf(weights[unit]));
    },
    showMarks(marks) {
      fill(paint, (unit) => editor && !explained && marks.at(unit) && [...MARK_COLOURS[marks.at(unit)], marks.own[unit] ? 105 : 40]);
      outline(edges, marks, width, height);
    },
  };
}

const styleOf = (marks, unit) => marks.at(unit) && marks.at(unit) + (marks.own[unit] ? 0 : 2);

// A thin line around each marked area, fainter where the mark is not the row's own.
function outline(canvas, marks, width, height) {
  const pen = canvas.getContext("2d"), [across, down] = [canvas.width / width, canvas.height / height];
  const style = (x, y) => x < 0 || y < 0 || x >= width || y >= height ? 0 : styleOf(marks, y * width + x);
  const paths = [0, 1, 2, 3, 4].map(() => new Path2D());
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      if (!marks.at(y * width + x)) continue;
      const own = style(x, y), [left, top] = [x * across, y * down];
      if (style(x - 1, y) !== own) paths[own].rect(left, top, 3, down);
      if (style(x + 1, y) !== own) paths[own].rect(left + across - 3, top, 3, down);
      if (style(x, y - 1) !== own) paths[own].rect(left, top, across, 3);
      if (style(x, y + 1) !== own) paths[own].rect(left, top + down - 3, across, 3);
    }
  }
  pen.reset();
  for (const own of [1, 2, 3, 4]) {
    pen.fillStyle = `rgb(${MARK_COLOURS[2 - (own % 2)]}, ${own > 2 ? 0.55 : 1})`;
    pen.fill(paths[own]);
  }
}

function makePaintable(node, row, editor) {
  const { width, height, aspect } = row;
  const cursor = node.appendChild(h("div", { className: "cursor", hidden: true }));
  const clamp = (value, size) => Math.max(0, Math.min(size - 1, Math.floor(value)));
  const radii = () => [width / Math.max(aspect, 1), height * Math.min(aspect, 1)].map((side) => (side * editor.size) / (100 * editor.zoom));
  let first, last;

  function place(event) {
    const box = node.getBoundingClientRect();
    return [((event.clientX - box.left) / box.width) * width, ((event.clientY - box.top) / box.height) * height];
  }

  function dab(layer, x, y) {
    const [across, down] = radii();
    layer[clamp(y, height) * width + clamp(x, width)] = editor.pen;
    for (let line = clamp(y - down, height); line <= clamp(y + down, height); line++) {
      for (let column = clamp(x - across, width); column <= clamp(x + across, width); column++) {
        if (Math.hypot((column + 0.5 - x) / across, (line + 0.5 - y) / down) <= 1) layer[line * width + column] = editor.pen;
      }
    }
  }

  function draw(point) {
    editor.draft((layer, before) => {
      if (editor.shape === "box") {
        const [left, right] = [first[0], point[0]].map((x) => clamp(x, width)).sort((a, b) => a - b);
        const [top, bottom] = [first[1], point[1]].map((y) => clamp(y, height)).sort((a, b) => a - b);
        layer.set(before);
        for (let line = top; line <= bottom; line++) layer.fill(editor.pen, line * width + left, line * width + right + 1);
        return;
      }
      const steps = Math.ceil(Math.hypot(point[0] - last[0], point[1] - last[1]) / Math.max(Math.min(...radii()) / 3, 0.5)) || 1;
      for (let step = 1; step <= steps; step++) dab(layer, ...point.map((end, axis) => last[axis] + ((end - last[axis]) * step) / steps));
    });
    last = point;
  }

  node.onpointerdown = (event) => {
    if (event.button) return;
    node.setPointerCapture(event.pointerId);
    draw((first = last = place(event)));
  };
  node.onpointermove = (event) => {
    const point = place(event);
    cursor.hidden = editor.shape !== "brush";
    Object.assign(cursor.style, { left: `${(100 * point[0]) / width}%`, top: `${(100 * point[1]) / height}%`, width: `${(200 * radii()[0]) / width}%` });
    if (first) draw(point);
  };
  node.onpointerleave = () => (cursor.hidden = true);
  node.onlostpointercapture = () => {
    first = null;
    editor.commit();
  };
}

// The photo with its marks, and with its explanation. When they are zoomed, both scroll together.
function pictures(row, editor) {
  if (!editor) return picture(row, true);
  const both = [picture(row, false, editor), picture(row, true, editor)];
  const frames = both.map((one) => h("div", { className: "frame" }, one.node));
  frames.forEach((frame, place) => {
    frame.onscroll = () => frames[1 - place].scrollTo(frame.scrollLeft, frame.scrollTop);
  });
  const figures = ["Your marks", "What the model looks at"].map((caption, place) => h("figure", {}, h("figcaption", {}, caption), frames[place]));
  const node = h("div", { className: `pictures ${row.aspect > WIDE ? "stacked" : ""}` }, ...figures);
  node.style.setProperty("--aspect", row.aspect);
  node.style.setProperty("--zoom", editor.zoom);
  return {
    node,
    showMarks: (marks) => both.forEach((one) => one.showMarks(marks)),
    showWeights: (weights) => both[1].showWeights(weights),
    showZoom() {
      const [frame] = frames;
      const across = (frame.scrollLeft + frame.clientWidth / 2) / frame.scrollWidth;
      const down = (frame.scrollTop + frame.clientHeight / 2) / frame.scrollHeight;
      node.style.setProperty("--zoom", editor.zoom);
      for (const own of frames) own.scrollTo(across * own.scrollWidth - own.clientWidth / 2, down * own.scrollHeight - own.clientHeight / 2);
    },
  };
}

// A click marks a word or unmarks it, and a drag does the same to all words that it passes.
function prose(row, editor) {
  const words = row.words.map((word) => h("span", {}, word));
  let first = null, value;
  const draw = (unit) => editor.draft((layer, before) => {
    layer.set(before);
    layer.fill(value, Math.min(first, unit), Math.max(first, unit) + 1);
  });
  const end = () => {
    first = null;
    editor.commit();
  };
  for (const [unit, word] of editor ? words.entries() : []) {
    word.onpointerenter = () => first !== null && draw(unit);
    word.onpointerdown = (event) => {
      if (event.button) return;
      [first, value] = [unit, editor.shown(unit) === editor.pen ? ERASED : editor.pen];
      draw(unit);
      addEventListener("pointerup", end, { once: true });
    };
  }
  const node = h("p", { className: "prose", dir: "auto" });
  words.forEach((word, unit) => node.append(row.gaps[unit], word));
  return {
    node,
    showMarks: (marks) => words.forEach((word, unit) => (word.className = markClass(marks, unit))),
    showWeights: (weights) => words.forEach((word, unit) => {
      const weight = weights?.[unit] ?? 0;
      word.style.background = `rgb(${weight > 0 ? FOR : AGAINST}, ${Math.abs(weight) / 210})`;
    }),
  };
}

function cells(row, editor) {
  const tick = (unit, value) => h("input", {
    type: "checkbox",
    ariaLabel: `${row.columns[unit]} ${value === 1 ? "must not" : "should"} matter`,
    onchange: ({ target }) => {
      editor.draft((layer) => (layer[unit] = target.checked ? value : ERASED));
      editor.commit();
    },
  });
  const lines = row.columns.map((name, unit) => {
    const bar = h("div"), ticks = editor ? [tick(unit, 1), tick(unit, 2)] : [];
    const boxes = ticks.map((box, place) => h("td", { className: `tick ${MARK_CLASSES[place + 1]}` }, box));
    return { bar, ticks, node: h("tr", {}, h("td", {}, name), h("td", {}, row.values[unit]), h("td", { className: "bar" }, bar), ...boxes) };
  });
  const titles = [["Column"], ["Value"], ["What the model looks at"], ["Must not matter", "tick wrong"], ["Should matter", "tick right-reason"]];
  const head = editor ? [h("tr", {}, ...titles.map(([title, className = ""]) => h("th", { className }, title)))] : [];
  return {
    node: h("table", {}, ...head, ...lines.map((line) => line.node)),
    showMarks: (marks) => lines.forEach((line, unit) => {
      line.node.className = markClass(marks, unit);
      line.ticks.forEach((box, place) => (box.checked = marks.at(unit) === place + 1));
    }),
    showWeights(weights) {
      const shown = [...lines.keys()].sort((a, b) => Math.abs(weights?.[b]) - Math.abs(weights?.[a])).slice(0, 6);
      lines.forEach(({ bar, node }, unit) => {
        const weight = weights?.[unit] ?? 0, share = Math.abs(weight) / 2.54;
        bar.className = weight > 0 ? "for" : "against";
        Object.assign(bar.style, { width: `${share}%`, marginLeft: `${weight > 0 ? 50 : 50 - share}%` });
        node.hidden = !editor && !shown.includes(unit) && !node.className.trim();
      });
    },
  };
}

const VIEWS = { images: pictures, texts: prose, table: cells };
