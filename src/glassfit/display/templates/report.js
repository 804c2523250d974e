// The row picker. The user's text only ever becomes text nodes, never markup.
"use strict";
(() => {
  const byId = (id) => document.getElementById(id);
  const rows = JSON.parse(byId("row-data").textContent);
  const [picker, search, choice] = ["picker", "search", "choice"].map(byId);

  function element(tag, className, ...children) {
    const node = document.createElement(tag);
    node.className = className;
    node.append(...children);
    return node;
  }

  function segment(kind, from, to) {
    const node = element("i", kind);
    node.style.left = `${Math.min(from, to)}%`;
    node.style.width = `${Math.abs(to - from)}%`;
    return node;
  }

  function line(className, label, segments, amount) {
    const track = element("span", "track", ...segments);
    return element("div", className, element("span", "", ...label), track, element("span", "amount", amount));
  }

  function bar([label, contribution, remark, zero, end, lower, upper]) {
    const text = [element("bdi", "", label)];
    const segments = [segment(end > zero ? "up" : "down", zero, end), segment("zero", zero, zero)];
    if (remark) text.push(element("small", "", remark));
    if (upper > lower) segments.push(segment("span", lower, upper));
    return line("line", text, segments, contribution);
  }

  function show() {
    byId("picked").replaceChildren();
    if (!choice.value) return;
    const [label, prediction, reasons, base, output, bars] = rows[choice.value];
    byId("picked").append(
      element("h3", "", label),
      element("p", "", prediction),
      element("ul", "", ...reasons.map((reason) => element("li", "", reason))),
    );
    if (!bars.length) return;
    const total = (name, amount) => line("line total", [name], [], amount);
    byId("picked").append(total("The reference row", base), ...bars.map(bar), total("This row", output));
  }

  function filter() {
    const wanted = search.value.trim().replace(/\s+/g, " ").toLowerCase();
    const label = (i) => rows[i][0].toLowerCase();
    const exact = (i) => label(i) === wanted || label(i) === `row ${wanted}`;
    const found = [...rows.keys()].filter((i) => label(i).includes(wanted));
    found.sort((a, b) => exact(b) - exact(a));
    choice.replaceChildren(...found.map((i) => new Option(rows[i][0], i)));
    // A near match must not pass for the row that was asked for.
    let status = found.length === 1 ? "1 row matches" : `${found.length} rows match`;
    if (!found.length) status = "No row on this page matches";
    else if (!exact(found[0])) status += " in part, and none exactly";
    byId("count").textContent = wanted ? `${status}.` : "";
    show();
  }

  search.addEventListener("input", filter);
  choice.addEventListener("change", show);
  // The picked row is printed only if the reader chose it.
  picker.addEventListener("input", () => picker.classList.add("used"));
  picker.hidden = false;
  filter();
})();
