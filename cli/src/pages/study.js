// Draws a study. Load it after drawing.js.

const MOST_DOTS = 3000;
const MOST_LINES = 500;
const ROWS_AT_ONCE = 500;

function bestSoFar(study) {
  const scored = study.rows.filter((row) => isNumber(row[study.metric]));
  const steps = [];
  for (const row of study.scored) {
    const [last, value] = [steps.at(-1), row[study.score]];
    if (!last || (study.maximize ? value > last[1] : value < last[1])) {
      steps.push(...(last ? [[row[0], last[1]]] : []), [row[0], value]);
    }
  }
  if (!steps.length) return [note("No trial has completed with a metric.")];
  steps.push([study.rows.length - 1, steps.at(-1)[1]]);
  const dots = thinned(scored, MOST_DOTS);
  const pointOf = (row) => [row[0], row[study.metric]];
  return [note(`${study.columns[study.metric].name} of each trial; pruned ones${study.feasible < 0 ? "" : ", and those that break a constraint,"} are grey.`),
    chart([...dots.map(pointOf), ...steps], "trial", (pixels) => [
      ...dots.map((row) => {
        const [cx, cy] = pixels(pointOf(row));
        return svg("circle", { class: row[study.feasible] === false ? "pruned" : row[study.state], cx, cy, r: 3 },
          svg("title", {}, `trial ${row[0]}: ${show(row[study.metric])}`));
      }),
      line(steps.map(pixels), "best", "best so far")])];
}

function learningCurves(study) {
  const curves = study.curves
    .map(({ trial, points }) => ({ trial, points: points.filter((point) => isNumber(point[1])) }))
    .filter(({ trial, points }) => points.length && study.rows[trial])
    .sort((a, b) => study.leaders.has(a.trial) - study.leaders.has(b.trial));
  if (!curves.length) return [note("No trial has reported the metric as it ran.")];
  return [note(`${study.curve_name} as ${curves.length} trials reported it; the ${study.leading} is orange.`),
    chart(curves.flatMap((curve) => curve.points), "step", (pixels) =>
      curves.map(({ trial, points }) =>
        line(points.map(pixels), study.kindOf(study.rows[trial]), `trial ${trial}`)))];
}

// One chart for the first metric against each of the others.
function paretoFront(study, other) {
  const pointOf = (row) => [row[study.meanOf(other)], row[study.score]];
  const complete = study.rows.filter((row) => row[study.state] === "complete" && pointOf(row).every(isNumber));
  if (!complete.length) return [note("No trial has completed.")];
  const front = study.front.map((trial) => study.rows[trial]);
  const dots = [...thinned(complete.filter((row) => !study.leaders.has(row[0])), MOST_DOTS), ...front];
  const [xName, yName] = [other, study.metric].map((at) => study.columns[at].name);
  const broken = study.feasible < 0 ? "" : ", and those that break a constraint are grey";
  return [note(`${yName} (up) against ${xName} (across). The front's ${front.length} trials are orange${broken}.`),
    chart(dots.map(pointOf), xName, (pixels) => [
      ...(study.metrics.length === 2 ? [line(front.map(pointOf).map(pixels), "best", "the front")] : []),
      ...dots.map((row) => {
        const [cx, cy] = pixels(pointOf(row));
        return svg("circle", { class: study.kindOf(row), cx, cy, r: study.leaders.has(row[0]) ? 4 : 3 },
          svg("title", {}, `trial ${row[0]}: ${yName} ${show(pointOf(row)[1])}, ${xName} ${show(pointOf(row)[0])}`));
      })], 280, true)];
}

function lineage(study) {
  const stretches = [];
  for (const { trial, first, last } of study.lineage) {
    const row = study.rows[trial];
    const settings = study.settingsOf(row);
    const before = stretches.at(-1);
    if (before?.member === row[study.member] && before.settings === settings) {
      Object.assign(before, { last, trials: [...before.trials, trial], value: row[study.metric] });
    } else {
      stretches.push({ member: row[study.member], settings, first, last, trials: [trial], value: row[study.metric] });
    }
  }
  const cells = (tag, texts) => html("tr", {}, texts.map((text) => html(tag, { title: text }, text)));
  return [note("The best trial and those that it continues. A new row is where another member took over."),
    html("div", { class: "scroll" }, html("table", {},
      html("thead", {}, cells("th", ["steps", "member", "trials", study.columns[study.metric].name, "parameters"])),
      html("tbody", {}, stretches.map((each) => cells("td", [`${each.first} to ${each.last}`, show(each.member),
        shortened(each.trials.join(", "), 60), show(each.value), each.settings])))))];
}

function schedule(study, parameter) {
  const points = study.lineage.flatMap(({ trial, first }, at) => {
    const [value, next] = [study.rows[trial][parameter], study.lineage[at + 1]];
    return isNumber(value) ? [[first, value], [next ? next.first : study.lineage[at].last, value]] : [];
  });
  return [note("Its value along the best trial's lineage."),
    chart(points, "step", (pixels) => [line(points.map(pixels), "best", study.columns[parameter].name)], 200)];
}

function axisFor(values, isScore, top, bottom) {
  const given = values.filter((value) => value !== null);
  const distinct = [...new Set(given.map((value) => show(value)))];
  const absent = bottom + 22;
  if (given.every(isNumber) && (isScore || distinct.length > 6)) {
    const y = scale(given, bottom, top);
    return { place: (value) => (value === null ? absent : y(value)),
             ticks: y.ticks.map((tick) => [show(tick), y(tick)]) };
  }
  distinct.sort(given.every(isNumber) ? (a, b) => a - b : undefined);
  const heights = new Map(distinct.map((text, at) =>
    [text, bottom + (top - bottom) * (distinct.length > 1 ? at / (distinct.length - 1) : 0.5)]));
  return { place: (value) => (value === null ? absent : heights.get(show(value))),
           ticks: thinned([...heights], 12) };
}

function parallelCoordinates(study) {
  const complete = study.rows.filter((row) => row[study.state] === "complete");
  const rows = study.score < 0 ? complete : study.scored;
  const varies = (at) => rows.some((row) => show(row[at]) !== show(rows[0][at]));
  const shown = study.parameters.filter(varies).concat(study.metrics.map(study.meanOf).reverse());
  if (!rows.length || shown.length < 2) return [note("There is too little to compare.")];
  const worstFirst = (a, b) => (a[study.score] - b[study.score]) * (study.maximize ? 1 : -1) || 0;
  const isLeader = (row) => study.leaders.has(row[0]);
  const others = rows.filter((row) => !isLeader(row)).sort(worstFirst).reverse();
  // The leaders come last, so that they are drawn on top.
  const lines = [...thinned(others, MOST_LINES).reverse(), ...thinned(rows.filter(isLeader), MOST_LINES)];
  const which = lines.length < rows.length ? `Each of ${lines.length} of the ${rows.length} complete trials`
    : "Each complete trial";
  const width = Math.max(1140, shown.length * 110);
  const x = (at) => 70 + ((width - 170) * at) / (shown.length - 1);
  const axes = shown.map((column) =>
    axisFor(lines.map((row) => row[column]), !study.parameters.includes(column), 40, 270));
  const within = study.feasible < 0 ? "" : " within the constraints";
  const ranked = study.score < 0 ? ""
    : `; the better its ${study.columns[study.metric].name}, the stronger, and the ${study.leading} is orange`;
  return [note(`${which}${within} is a line${ranked}. An absent parameter is below its axis.`),
    svg("svg", { viewBox: `0 0 ${width} 305`, role: "img" },
      lines.map((row, rank) => {
        const points = shown.map((column, at) => [x(at), axes[at].place(row[column]).toFixed(1)]);
        const drawn = line(points, study.kindOf(row), `trial ${row[0]}`);
        const isFull = study.score < 0 || isLeader(row);
        const strength = isFull ? 1 : 0.35 + 0.65 * ((rank + 1) / lines.length) ** 2;
        return fill(drawn, { opacity: strength }, []);
      }),
      shown.flatMap((column, at) => [
        svg("line", { class: "axis", x1: x(at), x2: x(at), y1: 40, y2: 270 }),
        svg("text", { class: "name", x: x(at), y: 20, "text-anchor": "middle" },
          shortened(study.columns[column].name, 20)),
        ...axes[at].ticks.map(([text, y]) =>
          svg("text", { class: "halo", x: x(at) + 5, y: y + 4 }, shortened(text, 14)))]))];
}

function importance(study) {
  const shares = [...study.importances].sort((a, b) => b[1] - a[1]).slice(0, 20);
  if (!shares.length) return [note("It takes a metric, and four complete trials.")];
  const longest = greatest(shares.map((each) => each[1])) || 1;
  return [note(`Each parameter's share of what a random forest explains of the trials' ranks by ${study.columns[study.metric].name}.`),
    svg("svg", { viewBox: `0 0 1140 ${shares.length * 24 + 8}`, role: "img" },
      shares.flatMap(([name, share], at) => {
        const [y, width] = [at * 24 + 8, (880 * share) / longest];
        return [
          svg("text", { class: "name", x: 170, y: y + 12, "text-anchor": "end" },
            shortened(name, 24)),
          svg("rect", { x: 180, y, width, height: 16, rx: 2 }),
          svg("text", { x: 186 + width, y: y + 12 }, `${Math.round(100 * share)}%`)];
      }))];
}

// Numbers sort before text, and missing values sort last in either direction.
function compare(a, b, direction) {
  const group = (value) => (value === null ? 2 : isNumber(value) ? 0 : 1);
  return group(a) - group(b) || direction * (isNumber(a) ? a - b : show(a).localeCompare(show(b)));
}

function trialTable(study) {
  const shown = [...study.columns.keys()].filter((at) => study.rows.some((row) => row[at] !== null));
  const rows = [...study.rows];
  const body = html("tbody", {});
  const more = html("button", {}, "Show more");
  const append = () => {
    for (const row of rows.slice(body.rows.length, body.rows.length + ROWS_AT_ONCE)) {
      body.append(html("tr", { class: study.kindOf(row) },
        shown.map((at) => html("td", { title: show(row[at], 17) }, show(row[at])))));
    }
    more.hidden = body.rows.length === rows.length;
  };
  const heads = shown.map((at) => {
    const head = html("th", {}, html("button", {}, study.columns[at].name));
    head.addEventListener("click", () => {
      const direction = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      heads.forEach((each) => each.removeAttribute("aria-sort"));
      head.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
      rows.sort((a, b) => compare(a[at], b[at], direction) || a[0] - b[0]);
      body.replaceChildren();
      append();
    });
    return head;
  });
  more.addEventListener("click", append);
  append();
  return [note("Click a heading to sort."),
    html("div", { class: "scroll" }, html("table", {}, html("thead", {}, html("tr", {}, heads)), body)),
    more];
}

function heading(study) {
  const counts = new Map();
  for (const row of study.rows) counts.set(row[study.state], (counts.get(row[study.state]) ?? 0) + 1);
  const states = [...counts].map(([state, count]) => `${count} ${state}`).join(", ");
  const row = study.rows[study.best?.trial];
  const settings = row && study.settingsOf(row);
  return html("header", {}, html("h1", {}, study.title),
    note(`${study.function ? study.function + ": " : ""}${study.rows.length} trials. ${states}`),
    study.aims ? note(`The aim: ${study.aims}.`) : [],
    row ? html("p", {}, html("b", {}, `Best ${study.columns[study.score].name} ${show(study.best.value)}`),
      ` in trial ${row[0]}: ${settings}`) : []);
}

function drawStudy(root, data) {
  const study = { ...data };
  study.state = study.columns.findIndex((column) => column.name === "state");
  study.metric = study.columns.findIndex((column) => column.kind === "metric");
  // With repeats, a point is judged by its mean, and only if all its trials are complete.
  const hasMean = study.metric >= 0 && study.columns[study.metric + 1].kind === "statistic";
  study.score = study.metric + (hasMean ? 1 : 0);
  const isWhole = (row) => {
    const first = row[0] - (row[0] % study.repeats);
    const repeats = study.rows.slice(first, first + study.repeats);
    return repeats.filter((each) => each[study.state] === "complete").length === study.repeats;
  };
  study.scored = study.rows.filter((row) => isNumber(row[study.score]) && isWhole(row) && row[study.feasible] !== false);
  study.parameters = [...study.columns.keys()].filter((at) => study.columns[at].kind === "parameter");
  study.metrics = [...study.columns.keys()].filter((at) => study.columns[at].kind === "metric");
  study.meanOf = (at) => at + (hasMean ? 1 : 0);
  study.leaders = new Set([...study.front, ...study.lineage.map((each) => each.trial)]);
  study.leading = study.metrics.length > 1 ? "front" : study.lineage.length ? "best's lineage" : "best";
  study.kindOf = (row) =>
    (study.leaders.has(row[0]) ? "best" : row[study.feasible] === false ? "pruned" : row[study.state]);
  study.settingsOf = (row) => study.parameters.filter((at) => row[at] !== null)
    .map((at) => `${study.columns[at].name}=${show(row[at])}`).join(", ");
  const scheduled = study.parameters.filter((at) => study.lineage.some(({ trial }) => isNumber(study.rows[trial][at]))
    && study.rows.some((row) => row[at] !== study.rows[0][at]));
  const section = (title, width, draw) =>
    html("section", { class: width }, html("h2", {}, title), draw(study));
  document.title = study.title;
  root.replaceChildren(heading(study),
    ...study.metrics.slice(1).map((other) => section("Pareto front", "half", () => paretoFront(study, other))),
    section("Best so far", "half", bestSoFar),
    section("Learning curves", "half", learningCurves),
    ...(study.lineage.length ? [section("Lineage", "wide", lineage)] : []),
    ...scheduled.map((at) => section(`Schedule of ${study.columns[at].name}`, "half", () => schedule(study, at))),
    section("Parallel coordinates", "wide", parallelCoordinates),
    // In population training, a trial's value depends mostly on those before it.
    ...(study.member < 0 ? [section("Parameter importance", "wide", importance)] : []),
    section("Trials", "wide", trialTable));
}
