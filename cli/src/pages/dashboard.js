// Keeps the dashboard up to date. Load it after drawing.js and study.js.

const MOST_ROWS = 500;
const token = new URLSearchParams(location.search).get("token");

function table([heads, ...rows], whenEmpty) {
  if (!rows.length) return [note(whenEmpty)];
  const line = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, { title: cell }, cell)));
  return [html("table", {}, html("thead", {}, line("th", heads)),
            html("tbody", {}, rows.slice(0, MOST_ROWS).map((row) => line("td", row)))),
    rows.length > MOST_ROWS ? note(`and ${rows.length - MOST_ROWS} more`) : []].flat();
}

// Each item of `series` is a pair: a key of the history's points, and its line's CSS class.
function overTime(history, series, factor, fromZero) {
  const lines = series.map(([key, kind]) => [key, kind, history
    .filter((point) => isNumber(point[key])).map((point) => [-point.age, factor * point[key]])]);
  const points = lines.flatMap((each) => each[2]);
  if (!points.some((point) => point[1] > 0)) return [note("No task has ended lately.")];
  const least = fromZero ? 0 : Math.min(...points.map((point) => point[1]));
  const corners = [[-Math.max(30, history[0].age), least], [0, least]];
  return [chart([...points, ...corners], "seconds from now", (pixels) =>
    lines.filter((each) => each[2].some((point) => point[1] > 0)).map(([key, kind, each]) =>
      line([each[0], ...each].map(pixels), kind, key)), 200)];
}

// Each failure's element is reused, so that an expanded one stays open across updates.
let failureElements = new Map();
function failureList(failures) {
  failureElements = new Map(failures.map((failure) => {
    const key = JSON.stringify({ ...failure, seconds: 0 });
    const time = new Date(Date.now() - 1000 * failure.seconds).toLocaleString();
    const task = failure.trial === null ? `task ${failure.task}` : `trial ${failure.trial}`;
    return [key, failureElements.get(key) ?? html("details", {},
      html("summary", {}, html("b", {}, failure.error), ` ${failure.message.split("\n")[0]}`),
      html("pre", {}, `${time}, ${task} of driver ${failure.driver}, worker ${failure.worker}\n`,
        failure.message))];
  }));
  return failures.length ? [...failureElements.values()] : [note("No task has failed.")];
}

const clusterRoot = document.getElementById("cluster");
const [heading1, headline, problem] =
  [html("h1", {}, "Callsign"), note(""), html("p", { class: "problem" })];
clusterRoot.append(html("header", {}, heading1, headline, problem));

function panel(id, title, width, caption, draw) {
  const body = html("div", { class: width === "wide" ? "scroll" : "" });
  clusterRoot.append(
    html("section", { id, class: width }, html("h2", {}, title), caption ? note(caption) : [], body));
  return (cluster) => {
    const children = draw(cluster);
    const isSame = children.length === body.children.length &&
      children.every((child, at) => child.isEqualNode(body.children[at]));
    const selection = getSelection();
    if (!isSame && (selection.isCollapsed || !body.contains(selection.anchorNode))) {
      body.replaceChildren(...children);
    }
  };
}

const panels = [
  panel("throughput", "Throughput", "half", "Tasks a second; failures are red.", (cluster) =>
    overTime(cluster.history, [["succeeded", "first"], ["failed", "bad"]], 1, true)),
  panel("latency", "Latency", "half",
    "Milliseconds at the worker: the median, and in orange the 99th percentile.", (cluster) =>
      overTime(cluster.history, [["slowest", "second"], ["median", "first"]], 1000, false)),
  panel("workers", "Workers", "wide", "", (cluster) => table(cluster.workers, "There is none.")),
  panel("running", "Running", "wide", "", (cluster) => table(cluster.running, "No task runs.")),
  panel("waiting", "Waiting", "wide", "", (cluster) => table(cluster.waiting, "No task waits.")),
  panel("jobs", "Jobs", "wide", "", (cluster) => table(cluster.jobs, "No job has been detached.")),
  panel("functions", "Functions", "wide", "", (cluster) => table(cluster.functions, "There is none.")),
  panel("failures", "Recent failures", "wide", "", (cluster) => failureList(cluster.failures)),
];

function showCluster(text) {
  const cluster = JSON.parse(text);
  heading1.textContent = `Cluster ${cluster.name}`;
  headline.textContent = cluster.headline;
  problem.textContent = cluster.problem;
  panels.forEach((update) => update(cluster));
}

let shownStudy = "null";
function showStudy(text) {
  const root = document.getElementById("study");
  // Redrawing would reset the sorting and scrolling of a table that is being read.
  if (text === shownStudy || root.querySelector(".scroll:hover")) return;
  shownStudy = text;
  const study = JSON.parse(text);
  if (study === null || study.problem) {
    root.replaceChildren(...(study ? [html("p", { class: "problem wide" }, study.problem)] : []));
  } else {
    drawStudy(root, study);
  }
}

async function poll(path, milliseconds, take) {
  try {
    const response = await fetch(path, { headers: { Authorization: `Bearer ${token}` } });
    if (!response.ok) throw new Error(await response.text());
    take(await response.text());
  } catch (error) {
    problem.textContent = `This page is out of date: is \`callsign dashboard\` running? ${error.message}`;
  }
  setTimeout(poll, milliseconds, path, milliseconds, take);
}

poll("cluster.json", 1000, showCluster);
poll("study.json", 3000, showStudy);
