// The gene table, its search, and the card that shows one probe. A probe is its position among all those measured.

function exploreGenes(index) {
  const FIRST_ROWS = 15;
  const MORE_ROWS = 200;
  const MISSING = 255;
  const byId = (id) => document.getElementById(id);
  const [table, search, more, card] = ["gene-table", "gene-search", "gene-more", "gene-card"].map(byId);
  const volcano = document.querySelector("#item-volcano svg");

  const bytes = (text) => {
    const raw = atob(text);
    const found = new Uint8Array(raw.length);
    for (let at = 0; at < raw.length; at++) found[at] = raw.charCodeAt(at);
    return found;
  };
  const floats = (text) => new Float32Array(bytes(text).buffer);
  const unpacker = (packed) => {
    const [low, step, codes] = [floats(packed.low), floats(packed.step), bytes(packed.codes)];
    const width = codes.length / low.length;
    const value = (row) => (code) => (code === MISSING ? NaN : low[row] + step[row] * code);
    return (row) => Array.from(codes.subarray(row * width, (row + 1) * width), value(row));
  };
  const [change, pStrength, qStrength] = [index.change, index.p, index.q].map(floats);
  const spreadOf = unpacker(index.spreads);
  const valuesOf = index.values && unpacker(index.values);
  const rankedRows = new Map(index.ranked.map((probe, at) => [probe, index.rows[at]]));

  const field = (probe, name) => {
    if (rankedRows.has(probe)) return rankedRows.get(probe)[index.columns.indexOf(name)] ?? null;
    const rounded = (value) => (Number.isNaN(value) ? null : Number(value.toPrecision(5)));
    if (name === "feature") return index.features[probe];
    if (name === "symbol") return index.symbols[probe];
    if (name === "category") return Number.isNaN(qStrength[probe]) ? "not tested" : "unsupported";
    if (name === "q") return rounded(10 ** -qStrength[probe]);
    return name === index.changeColumn ? rounded(change[probe]) : null;
  };
  const written = (probe, name) => {
    const value = field(probe, name);
    if (typeof value !== "number") return value ?? "";
    if (name === "selection_frequency") return `${Math.round(100 * value)}%`;
    if (!name.startsWith("q")) return value.toFixed(name === "mean_abs_shap" ? 3 : 2);
    return value < 1e-3 ? value.toExponential(1) : value.toPrecision(2);
  };
  const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
  const nameOf = (probe) => (index.symbols[probe] ? `${index.symbols[probe]} (${index.features[probe]})` : index.features[probe]);

  // Search

  const plain = (text) => text.toLowerCase().replaceAll("_", " ").trim();
  const categories = new Set([...index.ranked.map((probe) => plain(field(probe, "category"))), "not tested"]);
  for (const usual of ["risk", "moderate risk", "suppressor", "stage specific", "broad shift"]) categories.add(usual);
  const hasSymbols = index.symbols.some(Boolean);
  let probesByName;

  const indexNames = () => {
    const named = new Map();
    index.features.forEach((feature, probe) => {
      for (const name of new Set([feature, ...index.symbols[probe].split(/\|\||\/\/\//)].map(plain))) {
        if (name) (named.get(name) ?? named.set(name, []).get(name)).push(probe);
      }
    });
    return named;
  };

  // Probes of that category or with that very name or, failing those, with it in their names.
  const lookUp = (term) => {
    const ofCategory = (fits) => [...index.features.keys()].filter((one) => fits(plain(field(one, "category"))));
    probesByName ??= indexNames();
    if (probesByName.has(term)) return { exact: true, probes: probesByName.get(term) };
    if (categories.has(term)) return { exact: true, probes: ofCategory((name) => name === term) };
    const begun = (name) => term.length > 4 && name.startsWith(term);
    if ([...categories].some(begun)) return { exact: true, probes: ofCategory(begun) };
    const alike = [...probesByName.keys()].filter((name) => name.includes(term));
    return { exact: false, probes: alike.flatMap((name) => probesByName.get(name)) };
  };

  const find = (query) => {
    const split = (text, separator) => text.split(separator).map((term) => term.trim()).filter(Boolean);
    const whole = (text, separator) => {
      const { exact, probes } = lookUp(plain(text));
      return exact || probes.length ? [text] : split(text, separator);
    };
    const terms = whole(query, /[,;]/).flatMap((term) => whole(term, /\s+/));
    const results = terms.map((term) => ({ term, ...lookUp(plain(term)) }));
    // In a list of names, one that was not measured must not bring in others that merely look like it.
    const kept = results.filter((result) => result.exact || terms.length === 1);
    const probes = [...new Set(kept.flatMap((result) => result.probes))];
    probes.sort((a, b) => (pStrength[b] || 0) - (pStrength[a] || 0));
    const absent = results.filter((result) => !result.exact).map((result) => result.term);
    const found = `${counted(probes.length, "probe")} of the ${index.features.length.toLocaleString("en")} measured`;
    if (!absent.length) return { probes, message: `${found}.` };
    const missing = `${absent.join(", ")} ${absent.length > 1 ? "were" : "was"} not measured under that name.`;
    const hint = hasSymbols ? "" : " Probes here have only the names in the Probe column.";
    return { probes, message: `${missing}${hint}${probes.length ? ` Showing ${found}.` : ""}` };
  };

  // The table

  let found = index.ranked;
  let limit = FIRST_ROWS;
  let chosen = -1;
  let sort = (probes) => probes;

  const draw = (probes) => {
    const rows = probes.map((probe) => {
      const cells = index.columns.map((name, column) => {
        const text = written(probe, name);
        const className = typeof field(probe, name) === "number" ? "number" : text.length > 24 ? "wordy" : "";
        return element("td", { className }, column || !text ? text : element("button", { type: "button" }, text));
      });
      return element("tr", { className: probe === chosen ? "chosen" : "", onclick: () => choose(probe) }, ...cells);
    });
    const body = element("tbody");
    rows.forEach((row) => body.append(row));
    table.tBodies[0].replaceWith(body);
  };
  const refresh = () => {
    draw(found.slice(0, limit));
    more.hidden = found.length <= limit;
    more.textContent = `Show more (${limit.toLocaleString("en")} of ${found.length.toLocaleString("en")} shown)`;
  };
  const filter = () => {
    const query = search.value.trim();
    const all = `${counted(index.ranked.length, "probe")} in the table. Search covers all ${index.features.length.toLocaleString("en")} measured.`;
    const result = query ? find(query) : { probes: index.ranked, message: all };
    [found, limit] = [sort(result.probes), FIRST_ROWS];
    byId("gene-count").textContent = result.message;
    refresh();
  };

  table.createTHead().insertRow().append(...index.headings.map((heading) => element("th", { scope: "col" }, heading)));
  table.createTBody();
  makeSortable(table, (column, order) => {
    const name = index.columns[column];
    sort = (probes) => [...probes].sort((a, b) => order(field(a, name), field(b, name)));
    filter();
  });
  makeExportable(byId("item-genes"), () => [index.columns, ...found.map((probe) => index.columns.map((name) => field(probe, name)))]);
  search.oninput = filter;
  more.onclick = () => {
    limit += MORE_ROWS;
    refresh();
  };
  addEventListener("beforeprint", () => draw(sort(index.ranked)));
  addEventListener("afterprint", refresh);

  // The card

  const shape = (parent, tag, attributes, text = "") => {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.textContent = text;
    return parent.appendChild(made);
  };

  const drawDistribution = (svg, spread, people) => {
    const known = [...spread, ...people].filter(Number.isFinite);
    const [least, most] = [Math.min, Math.max].map((extreme) => known.reduce((a, b) => extreme(a, b)));
    const [left, right, top, bottom] = [48, 298, 8, 168];
    const margin = 0.06 * (most - least) || 0.5;
    const y = (value) => bottom - ((value - least + margin) / (most - least + 2 * margin)) * (bottom - top);
    const line = (x1, y1, x2, y2, stroke = "#1c2430") => shape(svg, "line", { x1, y1, x2, y2, stroke });
    const rough = (most - least + 2 * margin) / 5;
    const step = [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(rough))).find((one) => one >= rough);
    for (let tick = Math.ceil((least - margin) / step); tick * step <= most + margin; tick++) {
      line(left, y(tick * step), right, y(tick * step), "#e6e9ed");
      shape(svg, "text", { x: left - 4, y: y(tick * step) + 4, "text-anchor": "end" }, Number((tick * step).toPrecision(8)));
    }
    shape(svg, "text", { transform: "translate(10 88) rotate(-90)", "text-anchor": "middle" }, "log2 expression");
    const width = (right - left) / index.classes.length;
    index.classes.forEach((name, code) => {
      const [x, half, fill] = [left + (code + 0.5) * width, Math.min(0.3 * width, 28), index.colours[code]];
      const room = Math.max(2, Math.floor(width / 6.5));
      shape(svg, "text", { x, y: 184, "text-anchor": "middle" }, name.length > room ? `${name.slice(0, room - 1)}\u2026` : name);
      people.forEach((value, person) => {
        if (index.classOf[person] !== code || Number.isNaN(value)) return;
        const cx = x + half * 1.7 * (((person * 0.618) % 1) - 0.5);
        shape(svg, "circle", { cx, cy: y(value), r: people.length > 150 ? 1.4 : 2.2, fill, opacity: 0.6 });
      });
      const [low, lower, middle, upper, high] = spread.slice(5 * code, 5 * code + 5).map(y);
      if (Number.isNaN(middle)) return;
      if (index.boxes) {
        const box = { x: x - half, y: upper, width: 2 * half, height: lower - upper, stroke: "#1c2430" };
        shape(svg, "rect", { ...box, fill, "fill-opacity": people.length ? 0 : 0.35 });
        line(x, low, x, lower), line(x, upper, x, high), line(x - half, middle, x + half, middle);
        return;
      }
      if (!Number.isNaN(low)) line(x, low, x, high, fill);
      shape(svg, "circle", { cx: x, cy: middle, r: 4, fill });
    });
  };

  const describe = (probe) => {
    const [facts, note] = card.querySelectorAll("p");
    const svg = card.querySelector("svg");
    const stated = [index.changeColumn, "q"].filter((name) => name && written(probe, name));
    const numbers = stated.map((name) => `${index.headings[index.columns.indexOf(name)]} ${written(probe, name)}`);
    card.querySelector("h3").textContent = nameOf(probe);
    facts.textContent = [field(probe, "category"), ...numbers].join("; ");
    const [spread, row] = [spreadOf(probe), index.withValues.indexOf(probe)];
    const drawable = spread.some(Number.isFinite);
    svg.replaceChildren();
    svg.style.display = drawable ? "" : "none";
    svg.setAttribute("aria-label", `Expression of ${nameOf(probe)} in each class`);
    if (drawable) drawDistribution(svg, spread, row < 0 ? [] : valuesOf(row));
    const marks = index.boxes ? `${row < 0 ? "The" : "Each person, the"} median, quartiles, and 5th and 95th percentiles` : "Mean and, where known, SD";
    const none = index.withheld ? "Too few people have a value to show, or none was kept." : "This run kept no values of this probe.";
    note.textContent = drawable ? `${marks}; not adjusted.` : none;
  };

  // The volcano

  const [x0, x1, y0, y1, xLow, xHigh, yLow, yHigh] = (byId("item-volcano")?.dataset.frame ?? "").split(" ").map(Number);
  const across = (probe) => x0 + ((change[probe] - xLow) / (xHigh - xLow)) * (x1 - x0);
  const up = (probe) => y0 + ((pStrength[probe] - yLow) / (yHigh - yLow)) * (y1 - y0);
  const ring = volcano && shape(volcano, "circle", { r: 0, fill: "none", stroke: "#1c2430", "stroke-width": 0.9 });

  const nearest = (event) => {
    const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(volcano.getScreenCTM().inverse());
    let [best, least] = [-1, 10 ** 2];
    for (let probe = 0; probe < change.length; probe++) {
      const distance = (across(probe) - point.x) ** 2 + (up(probe) - point.y) ** 2;
      if (distance < least) [best, least] = [probe, distance];
    }
    return best;
  };
  if (volcano) {
    const tip = shape(volcano, "title", {});
    volcano.onmousemove = (event) => (tip.textContent = ((probe) => (probe < 0 ? "" : nameOf(probe)))(nearest(event)));
    volcano.onclick = (event) => choose(nearest(event));
    document.querySelector("#item-volcano .tools").before(element("span", { className: "tools" }, "Click a point to see its gene."), " ");
  }

  // The chosen probe is in the address, so that Back returns to the one before, and a link can name one.

  const choose = (probe) => {
    if (probe !== chosen) location.hash = probe < 0 ? "gene=" : new URLSearchParams({ gene: index.features[probe] }).toString();
  };
  const follow = () => {
    chosen = index.features.indexOf(new URLSearchParams(location.hash.slice(1)).get("gene"));
    card.hidden = chosen < 0;
    if (chosen >= 0) describe(chosen);
    const placed = Number.isFinite(across(chosen) + up(chosen));
    for (const [name, value] of Object.entries(placed ? { cx: across(chosen), cy: up(chosen), r: 4 } : { r: 0 })) ring?.setAttribute(name, value);
    [...table.tBodies[0].rows].forEach((row, at) => row.classList.toggle("chosen", found[at] === chosen));
  };
  card.querySelector("button").onclick = () => choose(-1);
  addEventListener("keydown", (event) => event.key === "Escape" && choose(-1));
  addEventListener("hashchange", follow);
  // After Back, the browser refills the search box late and without an input event.
  addEventListener("pageshow", () => setTimeout(filter));
  filter();
  follow();
}

const geneIndex = document.getElementById("gene-index");
if (geneIndex) exploreGenes(JSON.parse(geneIndex.textContent));
