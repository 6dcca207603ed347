// The taxonomy as a tree to open and search. Nodes are positions in depth-first order, and only the rows that
// someone has opened exist as elements. Users' text is only ever set as textContent.
"use strict";

const ROOT = -1;
const PAGE = 100;
const nodes = JSON.parse(document.getElementById("nodes").textContent);
const count = nodes.names.length;
const [tree, matches, search, found] = ["tree", "matches", "search", "found"].map((id) => document.getElementById(id));
const parents = new Int32Array(count);
const ends = new Int32Array(count).fill(count); // the position after each node's last descendant
const numbers = new Intl.NumberFormat("en");
let spellings = null;

function linkNodes() {
  const trail = [];
  for (let node = 0; node < count; node++) {
    while (trail.length >= nodes.depths[node]) ends[trail.pop()] = node;
    parents[node] = trail.at(-1) ?? ROOT;
    trail.push(node);
  }
}

function childrenOf(parent) {
  const children = [];
  const end = parent === ROOT ? count : ends[parent];
  for (let node = parent + 1; node < end; node = ends[node]) children.push(node);
  return children;
}

function lineage(node) {
  return node === ROOT ? [] : [...lineage(parents[node]), node];
}

function element(name, className, text = "") {
  return Object.assign(document.createElement(name), { className, textContent: text });
}

function accuracyCell(node) {
  if (!nodes.tested[node]) return element("span", "", "–");
  const share = nodes.right[node] / nodes.tested[node];
  const cell = element("span", "", `${(100 * share).toFixed(1)}%`);
  cell.append(Object.assign(element("meter", ""), { value: share }));
  return cell;
}

function row(node, kind) {
  const label = element("span", "label");
  const state = nodes.stateNames[nodes.states[node]];
  label.append(element("bdi", "name", nodes.names[node]), element("bdi", "title", nodes.titles[node] ?? ""));
  label.title = label.firstChild.textContent + " " + label.lastChild.textContent;
  if (state === "pruned" || state === "untrained") label.append(element("span", `badge ${state}`, state));
  const [documents, tested, lost] = [nodes.documents, nodes.tested, nodes.lost].map((column) =>
    element("span", "", column[node] ? numbers.format(column[node]) : "–"),
  );
  const distance = element("span", "", nodes.distances[node]?.toFixed(1) ?? "–");
  const line = element(kind, "row");
  line.append(label, documents, tested, accuracyCell(node), lost, distance);
  return line;
}

// A page of `items` from `start`, with buttons for the pages before and after.
function showPage(holder, items, draw, start = 0) {
  const more = (from, to, forwards) => {
    if (from >= to) return [];
    const button = element("button", "more", `${numbers.format(to - from)} ${forwards ? "more" : "earlier"}`);
    button.onclick = () => {
      const cut = forwards ? Math.min(to, from + PAGE) : Math.max(from, to - PAGE);
      if (forwards) button.replaceWith(...items.slice(from, cut).map(draw), ...more(cut, to, true));
      else button.replaceWith(...more(from, cut, false), ...items.slice(cut, to).map(draw));
    };
    return [button];
  };
  const page = items.slice(start, start + PAGE).map(draw);
  holder.replaceChildren(...more(0, start, false), ...page, ...more(start + PAGE, items.length, true));
}

function branch(node) {
  const inner = ends[node] > node + 1;
  const line = row(node, inner ? "summary" : "div");
  line.id = `node-${node}`;
  line.style.setProperty("--depth", Math.min(nodes.depths[node] - 1, 20));
  if (!inner) return line;
  const details = element("details", "");
  const holder = element("div", "");
  details.append(line, holder);
  details.ontoggle = () => details.open && !holder.firstChild && showPage(holder, childrenOf(node), branch);
  return details;
}

function match(node) {
  const line = row(node, "a");
  const above = lineage(parents[node]).map((step) => nodes.names[step]);
  line.href = "#taxonomy";
  line.dataset.node = node;
  line.firstChild.append(element("bdi", "above", above.join(" › ")));
  return line;
}

function folded(text) {
  return text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
}

function find() {
  const query = folded(search.value).trim();
  tree.hidden = query !== "";
  matches.replaceChildren();
  found.textContent = "";
  if (!query) return;
  spellings ??= nodes.names.map((name, node) => folded(`${name}\n${nodes.titles[node] ?? ""}`));
  const words = query.split(/\s+/);
  const [exact, others] = [[], []];
  spellings.forEach((spelling, node) => {
    if (!words.every((word) => spelling.includes(word))) return;
    (spelling.startsWith(`${query}\n`) || spelling.endsWith(`\n${query}`) ? exact : others).push(node);
  });
  found.textContent = `${numbers.format(exact.length + others.length)} of ${numbers.format(count)} nodes`;
  showPage(matches, exact.concat(others), match);
  tree.parentElement.scrollTop = 0;
}

function reveal(node) {
  search.value = "";
  find();
  let holder = tree;
  for (const step of lineage(node)) {
    if (!document.getElementById(`node-${step}`)) {
      const siblings = childrenOf(parents[step]);
      showPage(holder, siblings, branch, PAGE * Math.floor(siblings.indexOf(step) / PAGE));
    }
    const line = document.getElementById(`node-${step}`);
    if (line.tagName === "SUMMARY") line.parentElement.open = true;
    holder = line.nextElementSibling;
  }
  const line = document.getElementById(`node-${node}`);
  tree.querySelector(".chosen")?.classList.remove("chosen");
  line.classList.add("chosen");
  if (line.tagName !== "SUMMARY") line.tabIndex = -1;
  line.scrollIntoView({ block: "center" });
  line.focus({ preventScroll: true });
}

linkNodes();
showPage(tree, childrenOf(ROOT), branch);
search.addEventListener("input", find);
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-node]");
  if (!link) return;
  event.preventDefault();
  reveal(Number(link.dataset.node));
});
