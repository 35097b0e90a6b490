// Elements are built node by node, so whatever was written stays text.

const { words } = config;

/** h("p.a.b", { attributes }, ...children). The attributes are optional, and one that begins with "on" is a handler. */
function h(name, ...children) {
  const attributes = children[0]?.constructor == Object ? children.shift() : {};
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.className = classes.join(" ");
  for (const [key, value] of Object.entries(attributes)) {
    key.startsWith("on") ? (node[key] = value) : node.setAttribute(key, value);
  }
  node.append(...children.flat().filter(Boolean));
  return node;
}

const ICONS = {
  attach: "M12 5v14M5 12h14",
  chat: "M12 4c5 0 8.5 3.2 8.5 7.4S17 18.8 12 18.8q-1.6 0-3-.4L4.5 20l1-3.6q-2-2-2-5C3.5 7.2 7 4 12 4M8.5 12.5q3.5 3 7 0",
  close: "M6 6l12 12M18 6L6 18",
  file: "M6 3h8l5 5v13H6zM13 3v6h6",
  pause: "M9 6v12M15 6v12",
  play: "M9 6v12l9-6z",
  quote: "M9 6l-5 5 5 5M4 11h10q6 0 6 7",
  record: "M9 6a3 3 0 016 0v5a3 3 0 01-6 0zM5 11a7 7 0 0014 0M12 18v3",
  send: "M12 19V5M6 11l6-6 6 6",
};

function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.ariaHidden = true;
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

function iconButton(name, onclick, label = words[name]) {
  return h(`button.round.${name}`, { type: "button", title: label, "aria-label": label, onclick }, icon(name));
}

/** A root that the page's styles do not reach. Its own styles need no leave from the page's security policy. */
function isolated(host) {
  const root = host.attachShadow({ mode: "open" });
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(config.styles);
  root.adoptedStyleSheets = [sheet];
  return root;
}

/** Reads or writes a value. Where a browser forbids storage, the value lasts as long as the page. */
function stored(area, key) {
  let kept;
  return (value) => {
    kept = value ?? kept;
    try {
      if (value !== undefined) value ? window[area].setItem(key, value) : window[area].removeItem(key);
      return window[area].getItem(key);
    } catch {
      return kept;
    }
  };
}

const randomHex = (digits) => [...crypto.getRandomValues(new Uint8Array(digits))].map((byte) => (byte % 16).toString(16)).join("");
const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, 0)}`;

/** A file's address has the page's origin, so it gets no type that could run a script there. */
const blobUrl = (blob) => URL.createObjectURL(/^audio\/(?!.*xml)/.test(blob.type) ? blob : blob.slice(0, blob.size, "application/octet-stream"));
const kindOf = ({ type }) => (/^image\/(png|jpeg|gif|webp)/.test(type) ? "image" : /^audio/.test(type) ? "voice" : "file");
